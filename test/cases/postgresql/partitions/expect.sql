SELECT * FROM t ORDER BY id;
-- = 1 | 2 | moved
-- = 5 | 3 | other column order
-- = 7 | 3 | into the leaf
-- = 8 | 4 | two levels
SELECT to_regclass('t1'), to_regclass('t4');
-- = NULL | NULL
