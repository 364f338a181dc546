SELECT * FROM t, keyless;
-- = 70 | 4 | 8 | 1 | 5 | 10
-- An application can cut over.
INSERT INTO t(n) VALUES (3) RETURNING id > 70, d, s > 1;
-- = t | 6 | t
