CREATE TABLE orders(id int PRIMARY KEY, n int, big text);
ALTER TABLE orders ALTER big SET STORAGE EXTERNAL;
INSERT INTO orders VALUES (1, 0, repeat('x', 9000));
