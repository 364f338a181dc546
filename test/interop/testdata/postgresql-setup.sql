SET TimeZone = UTC;
CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'so, so', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN price AS numeric(8,2);
CREATE DOMAIN code AS varchar(5);
CREATE DOMAIN span AS interval;

CREATE TABLE numbers (
    id int PRIMARY KEY, flag boolean, small smallint, plain int, big bigint, single real, twice double precision,
    fixed numeric(30,4), whole numeric(10), free numeric, hundreds numeric(5,-2), cash money, object oid, cost price,
    one bit(1), some_bits bit(10), any_bits varbit(70), all_bits varbit);
INSERT INTO numbers VALUES
    (1, true, 32767, 2147483647, 9223372036854775807, 1.5, 1e300, 12345678901234567890.1234, 128, 1.50, 12300, 1234.56, 4000000000, 9.99, '1', '1000000011', '101', '100000000'),
    (2, false, -32768, -2147483648, -9223372036854775808, -3.4e38, 5e-324, -0.0001, -128, -123456789012345678901234567890.000001, -100, -0.05, 0, -1, '0', '0000000000', '', '0'),
    (3, NULL, 0, 0, 0, 'NaN', '-Infinity', 0, 0, 0, 0, 0, 1, 0, NULL, '0000000001', '000000000011', '1'),
    (4, NULL, 1, 1, 1, 0.1, 123456789, -1.28, -129, 1000, NULL, 1000000, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO numbers (id) VALUES (5);

CREATE TABLE strings (
    id bigint PRIMARY KEY, words text, short varchar(20), padded char(4), raw bytea, doc json, bin_doc jsonb, uid uuid, markup xml,
    feeling mood, tag code, address inet, network cidr, mac macaddr, mac8 macaddr8, place point, tags hstore, path ltree, any_case citext,
    ints int4range, bigs int8range, nums numrange, days daterange, stamps tsrange, instants tstzrange, ident name, letter "char");
INSERT INTO strings VALUES
    (1, E'a "quoted" \\ line\nand\ttab \x01 é 😀 </>', 'x', 'ab', '\x00ff10fbff', '{"a": [1, 2.50]}', '{"b": null, "a": 1}', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '<a>b</a>',
     'so, so', 'abc', '192.168.0.1/24', '10.0.0.0/8', '08:00:2b:01:02:03', '08:00:2b:01:02:03:04:05', '(1.5,-2)', 'a=>1, "b c"=>NULL, "q\""=>"x"', 'a.b.c', 'MiXed',
     '[1,5)', '(,9]', '[1.5,2.5]', '[2024-01-01,2024-02-01)', '[2024-01-01 10:00,2024-01-02)', '[2024-01-01 10:00+02,)', 'a name', 'x'),
    (2, '', '', '', '', 'null', '"s"', '00000000-0000-0000-0000-000000000000', '', 'sad', '', '::1', '::/0', NULL, NULL, '(0,0)', '', '', '', 'empty', NULL, NULL, NULL, NULL, NULL, '', NULL);
INSERT INTO strings (id) VALUES (3);

CREATE TABLE times (
    id int PRIMARY KEY, day date, clock time, clock0 time(0), clock3 time(3), zoned timetz, stamp timestamp, stamp0 timestamp(0), stamp3 timestamp(3),
    instant timestamptz, instant0 timestamptz(0), instant3 timestamptz(3), period interval, length span);
INSERT INTO times VALUES
    (1, '2024-02-29', '13:05:09.25', '13:05:09', '13:05:09.25', '13:05:09.25+02', '2024-02-29 13:05:09.123456', '2024-02-29 13:05:09', '2024-02-29 13:05:09.25',
     '2024-02-29 13:05:09.25+00', '2024-02-29 13:05:09+00', '2024-02-29 13:05:09.1+00', '1 year 2 mons 3 days 04:05:06.789', '1 day'),
    (2, '1969-12-31', '00:00:00', '23:59:59', '00:00:00.001', '00:30:00+05:30', '1969-12-31 23:59:59.999999', '0001-01-01', '1901-01-01 00:00:00.001',
     '1969-12-31 23:59:59.999999+00', '1600-01-01+00', '9999-12-31 23:59:59+00', '-1 mons +2 days -00:00:01.5', '0'),
    (3, '9999-12-31', '24:00:00', NULL, NULL, '23:00:00-08', 'infinity', '-infinity', 'infinity', 'infinity', '-infinity', '2024-01-01+00', '1000 hours', NULL),
    (4, '0044-03-15 BC', NULL, NULL, NULL, NULL, '0044-03-15 12:00 BC', '12345-01-01', NULL, '0044-03-15 12:00+00 BC', '12345-01-01+00', NULL, NULL, NULL),
    (6, 'infinity', NULL, NULL, NULL, NULL, '-infinity', NULL, NULL, NULL, NULL, NULL, NULL, NULL),
    (7, '-infinity', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO times (id) VALUES (5);

CREATE TABLE arrays (
    id int PRIMARY KEY, flags boolean[], smalls smallint[], ints int[], bigs bigint[], singles real[], twices double precision[], fixed numeric(6,2)[], free numeric[],
    words text[], shorts varchar(9)[], padded char(2)[], raws bytea[], docs jsonb[], uids uuid[], days date[], clocks time[], stamps timestamp[], stamps3 timestamp(3)[],
    instants timestamptz[], feelings mood[], addresses inet[], objects oid[], ranges int4range[], zoned timetz[]);
INSERT INTO arrays VALUES
    (1, '{t,f,NULL}', '{1,-2}', '{1,NULL,3}', '{9223372036854775807}', '{1.5}', '{-2.5e10}', '{1.5,-0.01}', '{1.50,2}',
     ARRAY['a,b', 'NULL', NULL, '', 'q"\', '{x}'], '{one}', '{a}', ARRAY['\x00ff'::bytea], ARRAY['{"a": 1}'::jsonb], '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', '{2024-02-29}', '{13:05:09.25}',
     '{"2024-02-29 13:05:09.25"}', '{"2024-02-29 13:05:09.25"}', '{"2024-02-29 13:05:09.25+00"}', '{sad,"so, so"}', '{10.0.0.1}', '{7}', '{"[1,2)"}', '{13:05:09+02}'),
    (2, '{}', '{}', '[2:3]={4,5}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}');
INSERT INTO arrays (id) VALUES (3);

CREATE TABLE others (id int PRIMARY KEY, twosome pair, search tsvector, area box, many int4multirange, lsn pg_lsn, periods interval[]);
INSERT INTO others VALUES (1, '(1,x)', 'a fat cat', '(1,1),(0,0)', '{[1,2)}', '0/1', '{"1 day"}');

CREATE TABLE defaults (
    id serial PRIMARY KEY, counted bigint GENERATED BY DEFAULT AS IDENTITY, n int NOT NULL DEFAULT 7, minus bigint DEFAULT -1, flag boolean NOT NULL DEFAULT true,
    words text NOT NULL DEFAULT 'it''s', short varchar(9) DEFAULT 'x', fixed numeric(6,2) NOT NULL DEFAULT 1.5, twice float8 DEFAULT 2.5, day date DEFAULT '2024-02-29',
    made timestamptz NOT NULL DEFAULT now(), stamp timestamp DEFAULT CURRENT_TIMESTAMP, uid uuid DEFAULT gen_random_uuid(), doc jsonb DEFAULT '{}',
    feeling mood NOT NULL DEFAULT 'glad', required text NOT NULL);
INSERT INTO defaults (required) VALUES ('r');

CREATE TABLE "odd_Names" ("second key" text, "1st" int, "naïve-col" int, PRIMARY KEY ("1st", "second key"));
INSERT INTO "odd_Names" VALUES ('é"', 1, 2);
CREATE TABLE typed_key (uid uuid, day date, fixed numeric(6,2), raw bytea, at timestamptz, PRIMARY KEY (uid, day, fixed, raw, at));
INSERT INTO typed_key VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '2024-02-29', 1.5, '\xfffe', '2024-02-29 13:05:09.25+00');

CREATE TABLE large (id int PRIMARY KEY, n int NOT NULL, words text, raw bytea, doc jsonb, list text[], ints int[], required text NOT NULL, day date NOT NULL, fixed numeric(6,2) NOT NULL);
ALTER TABLE large ALTER words SET STORAGE EXTERNAL, ALTER raw SET STORAGE EXTERNAL, ALTER doc SET STORAGE EXTERNAL, ALTER list SET STORAGE EXTERNAL, ALTER ints SET STORAGE EXTERNAL;
INSERT INTO large VALUES (1, 0, repeat('w', 2100), repeat('r', 2100)::bytea, to_jsonb(repeat('d', 2100)), ARRAY[repeat('l', 2100)], array_fill(1, ARRAY[600]), 'r', '2024-02-29', 1);

CREATE TABLE whole (id int PRIMARY KEY, n int, words text);
ALTER TABLE whole REPLICA IDENTITY FULL;
INSERT INTO whole VALUES (1, 1, 'one');
CREATE TABLE keyless (n int, words text);
ALTER TABLE keyless REPLICA IDENTITY FULL;
INSERT INTO keyless VALUES (1, 'one'), (1, 'one');
CREATE TABLE emptied (id int PRIMARY KEY);
INSERT INTO emptied VALUES (1);
CREATE TABLE finished (id int PRIMARY KEY);
