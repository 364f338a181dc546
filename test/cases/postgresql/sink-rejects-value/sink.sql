CREATE TABLE orders(id int PRIMARY KEY, amount int CONSTRAINT amount_positive CHECK (amount > 0));
