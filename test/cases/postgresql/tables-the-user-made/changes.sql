UPDATE parent SET email = '-' WHERE id = 1; UPDATE parent SET email = 'a' WHERE id = 2; UPDATE parent SET email = 'b' WHERE id = 1;
-- @ wait
INSERT INTO child VALUES (30, 3); INSERT INTO parent VALUES (3, 'c');
-- The sink's cascade must not take the child along.
DELETE FROM parent WHERE id = 2; INSERT INTO parent VALUES (2, 'd');
UPDATE child SET id = 11 WHERE id = 10;
