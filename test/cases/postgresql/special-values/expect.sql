SELECT * FROM t ORDER BY id;
-- = 1 | -infinity | NaN | NaN
-- = 2 | infinity | Infinity | -Infinity
-- = 3 | 0050-06-01 00:00:00 BC | 0 | -0
SELECT * FROM keys ORDER BY k;
-- = -0 | 0001-01-01 BC
-- = Infinity | -infinity
