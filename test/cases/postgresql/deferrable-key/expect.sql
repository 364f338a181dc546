SELECT * FROM t ORDER BY id;
-- = 2 | a
-- = 3 | b
-- = 4 | c
