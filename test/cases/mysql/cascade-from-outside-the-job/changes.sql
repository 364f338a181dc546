-- @ streaming
DELETE FROM p WHERE id = 1;
ALTER TABLE p ADD doc json FIRST, DROP name;
DELETE FROM p WHERE id = 2;
