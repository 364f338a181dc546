SELECT id, left(big, 1), length(big) FROM t ORDER BY id;
-- = 2 | x | 9000
-- = 10 | b | 9000
-- = 11 | a | 9000
-- = 20 | n | 3
-- = 21 | c | 9000
SELECT length(k), n FROM long_key;
-- = 2500 | 1
