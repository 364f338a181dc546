INSERT INTO orders VALUES (2, 2), (3, -3);
