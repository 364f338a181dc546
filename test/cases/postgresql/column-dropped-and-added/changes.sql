-- @ pause
ALTER TABLE orders DROP amount, ADD amount int;
INSERT INTO orders VALUES (2, 2);
-- @ resume
