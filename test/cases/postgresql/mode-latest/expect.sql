-- @ differs
SELECT id, n, length(big) FROM t ORDER BY id;
-- = 2 | 1 | 9000
-- = 5 | 0 | 3
-- = 40 | 0 | 9000
