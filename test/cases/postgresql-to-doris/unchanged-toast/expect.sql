SELECT id, n FROM t ORDER BY id;
-- = 1 | 1
-- = 2 | 1
-- = 3 | 2
