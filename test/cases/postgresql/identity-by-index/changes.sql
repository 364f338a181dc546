INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0);
-- @ wait
UPDATE t SET id = 9 WHERE id = 1;
UPDATE t SET code = 'z', v = 1 WHERE id = 2;
DELETE FROM t WHERE id = 3;
