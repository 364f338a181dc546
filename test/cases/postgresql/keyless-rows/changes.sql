INSERT INTO t(a, j, p, x, big) SELECT 1, '{}', '(1,2)', '<a/>', repeat('x', 9000) FROM generate_series(1, 3);
-- These are equal to the server, but not the same.
INSERT INTO t(a, n, f) VALUES (5, 1.0, 0), (5, 1.00, 0), (6, 1, '-0'), (6, 1, 0);
-- @ wait
UPDATE t SET a = 2 WHERE ctid = (SELECT ctid FROM t WHERE a = 1 LIMIT 1);
DELETE FROM t WHERE ctid = (SELECT ctid FROM t WHERE a = 1 LIMIT 1);
DELETE FROM t WHERE n::text = '1.00' OR a = 6 AND f::text = '0';
