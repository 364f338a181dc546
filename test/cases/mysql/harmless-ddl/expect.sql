SELECT * FROM t ORDER BY id;
-- = 1 | 1
-- = 2 | 2
