-- @ differs
SELECT tiny, medium, big, wide, v, latin, raw, flags, choice FROM t;
-- = 255 | 16777215 | 18446744073709551615 | 1.000000000000000000000000000001 | 🎉🎉 | é€ | AP8Q | 011 | b
SELECT span, at, ts, y, day FROM t;
-- = -838:59:58.999999 | 9999-12-31 23:59:59.999999 | 2021-01-01 00:00:00.125 | 2155 | NULL
