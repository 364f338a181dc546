SELECT * FROM parent, child;
-- = 1 | 1 | 1
