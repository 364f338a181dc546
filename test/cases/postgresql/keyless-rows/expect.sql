SELECT a, b, n, f, length(big) FROM t ORDER BY a;
-- = 1 | NULL | NULL | NULL | 9000
-- = 2 | NULL | NULL | NULL | 9000
-- = 5 | NULL | 1.0 | 0 | NULL
-- = 6 | NULL | 1 | -0 | NULL
