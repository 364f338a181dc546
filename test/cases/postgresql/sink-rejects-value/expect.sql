SELECT * FROM orders;
-- = 1 | 1
