SELECT * FROM orders;
-- = 42
