SELECT a, b FROM t;
-- = 0 | 7
