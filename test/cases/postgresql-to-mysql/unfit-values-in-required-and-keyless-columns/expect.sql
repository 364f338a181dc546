-- @ differs
SELECT * FROM t ORDER BY n;
-- = 3 | 1.5 | []
-- = 4 | NULL | NULL
