SELECT id FROM t ORDER BY id;
-- = 2
-- = 10
-- = 11
-- = 20
-- = 21
