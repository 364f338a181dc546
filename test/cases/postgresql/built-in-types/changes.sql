INSERT INTO t VALUES (1, 0,
  true, -32768, -2147483648, -9223372036854775808, '1.17549435e-38', 0.1::float8 + 0.2, '1e-40', 1.5, '-92233720368547758.08',
  E'tab\t nl\n cr\r \\ \\N \\. " '' é 😀', 'trailing  ', 'ab', 'x', 'a name', '\x005c0a0dff', '10101', '',
  '2021-02-03', '24:00', '01:02:03.456789-15:59', '294276-12-31 23:59:59.999999', '2021-02-03 04:05:06.789', '1883-11-18 12:00-00:25:21', '-1 year +2 days -03:04:05.000006', '-14 months',
  'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b":  1.0, "a": "\u0000", "b": 2}', '{"n": 1.10, "s": "\n😀"}', '$.a[*] ? (@ > 1)', 'text <b>and</b> content', '::ffff:1.2.3.4/100', '10.0.0.0/8', '08:00:2b:01:02:03', '08:00:2b:01:02:03:04:05',
  '(0.1234567890123456,-0)', '{1,-1,0.5}', '[(0,0),(1,1)]', '(1,1),(0,0)', '[(0,0),(1,1e300)]', '((0,0),(1,1),(1,0))', '<(1,2),3>', $$'it''s':1A 'b':2$$, 'a & !(b <-> c:*)',
  4294967295, '4294967295', '18446744073709551615', '7', '(4294967295,65535)', 'FFFFFFFF/FFFFFFFF', '10:20:10,14', 'int4', 'english',
  '[1,5)', '(,9223372036854775807)', '(1.10,2.200]', '[2021-02-03,infinity]', 'empty', '[2021-02-03 04:05+05:45,)',
  '{[1,2),[5,9)}', '{}', '{(,1.0]}', '{[2021-02-03,2021-03-02)}', '{(,)}', '{[2021-02-03 00:00Z,2021-03-02 00:00Z)}',
  '[-1:0][2:3]={{1,NULL},{3,4}}', ARRAY['NULL', NULL, '', 'a,b', '{"}', E'\\', ' '], '{(1,1),(0,0);(3,3),(2,2)}', '{infinity,"2021-02-03 04:05Z"}', ARRAY['\x00'::bytea, ''], ARRAY['null'::jsonb, NULL], '{5e-324,NaN,-0}', '{"-1 day +1 hour"}');
INSERT INTO t(id, touched) VALUES (2, 0);
INSERT INTO t(id, touched, tx, vc, ch, c1, by, nu, js, jb, tv, ai, at) VALUES (3, 0, '', '\N', '', '', '', repeat('9', 1000)::numeric, 'null', 'null', '', '{}', '{""}');
INSERT INTO keyless SELECT t.* FROM t, generate_series(1, 2);
-- @ wait
-- Updates take another way into the sink than inserts, and a keyless row has to be found by all of its values.
UPDATE t SET touched = 1;
DELETE FROM keyless WHERE ctid IN (SELECT min(ctid) FROM keyless GROUP BY id);
UPDATE keyless SET touched = 1;
