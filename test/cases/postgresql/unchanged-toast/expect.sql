SELECT id, n, left(big, 1), length(big), length(other) FROM t ORDER BY id;
-- = 1 | 1 | x | 9000 | 8000
-- = 2 | 1 | y | 9000 | NULL
-- = 3 | 2 | w | 7000 | NULL
SELECT id, n, length(big) FROM whole ORDER BY id;
-- = 1 | 1 | 9000
-- = 2 | 1 | 9000
-- = 3 | 1 | 9000
