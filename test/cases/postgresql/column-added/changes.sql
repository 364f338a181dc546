ALTER TABLE orders ADD amount int DEFAULT 5; INSERT INTO orders VALUES (2, 6);
