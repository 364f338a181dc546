-- @ streaming
UPDATE t SET n = 1 WHERE id = 2;
DELETE FROM t WHERE id = 3;
UPDATE t SET id = 40 WHERE id = 4;
INSERT INTO t VALUES (5, 0, 'new');
