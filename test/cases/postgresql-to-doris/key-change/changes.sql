INSERT INTO t VALUES (repeat('x', 9000), 1), (repeat('a', 9000), 10), (repeat('b', 9000), 11), (repeat('c', 9000), 20), ('gone', 21);
-- @ wait
UPDATE t SET id = 2 WHERE id = 1;
UPDATE t SET id = -1 WHERE id = 10; UPDATE t SET id = 10 WHERE id = 11; UPDATE t SET id = 11 WHERE id = -1;
DELETE FROM t WHERE id = 21; UPDATE t SET id = 21 WHERE id = 20; INSERT INTO t VALUES ('new', 20);
