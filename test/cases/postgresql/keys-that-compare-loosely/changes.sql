-- The server takes each new key for the old one, though it is spelled differently.
UPDATE names SET k = 'A' WHERE k = 'a'; UPDATE names SET n = 1 WHERE k = 'a';
DELETE FROM names WHERE k = 'b'; INSERT INTO names VALUES ('B', 2);
UPDATE amounts SET n = 1 WHERE k = 1; UPDATE amounts SET k = 1.00 WHERE k = 1; UPDATE amounts SET n = 2 WHERE k = 1;
UPDATE amounts SET k = 2.00 WHERE k = 2; DELETE FROM amounts WHERE k = 2;
INSERT INTO amounts VALUES (3.0, 0); UPDATE amounts SET k = 3.00 WHERE k = 3;
INSERT INTO amounts VALUES (4.0, 0); UPDATE amounts SET k = 4.00 WHERE k = 4; DELETE FROM amounts WHERE k = 4;
UPDATE spans SET k = '24 hours';
