-- @ streaming
BEGIN;
DELETE FROM p WHERE id = 1;
UPDATE p SET id = 1 WHERE id = 2;
DELETE FROM p WHERE id = 3;
INSERT INTO p VALUES (3);
INSERT INTO c VALUES (3, 9);
COMMIT;
DELETE FROM p WHERE id = 4;
DELETE FROM tree WHERE id = 2;
DELETE FROM tag WHERE name = 'go';
UPDATE tag SET name = 'SQL' WHERE name = 'sql';
SET foreign_key_checks = 0;
DELETE FROM p WHERE id = 5;
