SELECT * FROM ONLY parent;
-- = 1 | p!
SELECT * FROM child ORDER BY id;
-- = 1 | c! | 9
-- = 2 | c | 9
