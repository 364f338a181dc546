SET time_zone = '+00:00';
SELECT e, s, JSON_TYPE(j->'$.d'), j, d, dt, y, tm, ts FROM t WHERE id = 1;
-- = 1 | r,x | DOUBLE | {"d": 3.0, "m": 2.25, "u": 18446744073709551615} | 2021-00-00 | 0000-00-00 00:00:00.000000 | 0000 | -00:00:00.25 | 2021-01-01 00:00:00
SELECT e, s, j FROM t WHERE id > 1 ORDER BY id;
-- = x,y |  | null
-- = NULL | NULL | NULL
