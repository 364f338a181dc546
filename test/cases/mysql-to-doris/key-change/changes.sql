INSERT INTO t VALUES (1, 0, REPEAT('x', 9000)), (3, 0, 'gone');
INSERT INTO folded VALUES ('a', 1);
INSERT INTO emptied VALUES (1);
-- @ wait
UPDATE t SET n = 1;
UPDATE t SET id = 2 WHERE id = 1;
DELETE FROM t WHERE id = 3;
-- The source takes these for one key, and Doris for two.
UPDATE folded SET k = 'A';
TRUNCATE emptied;
INSERT INTO emptied VALUES (2);
