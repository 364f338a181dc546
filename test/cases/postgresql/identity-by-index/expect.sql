SELECT * FROM t ORDER BY id;
-- = 2 | z | 1
-- = 9 | a | 0
