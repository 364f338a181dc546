INSERT INTO t VALUES (1, repeat('x', 9000)), (10, repeat('a', 9000)), (11, repeat('b', 9000)), (20, repeat('c', 9000)), (21, 'gone');
INSERT INTO long_key VALUES (repeat('k', 2500), 0);
-- @ wait
UPDATE t SET id = 2 WHERE id = 1;
-- Two rows trade keys.
UPDATE t SET id = -1 WHERE id = 10; UPDATE t SET id = 10 WHERE id = 11; UPDATE t SET id = 11 WHERE id = -1;
-- A row takes a deleted row's key, and a new row takes its old one.
DELETE FROM t WHERE id = 21; UPDATE t SET id = 21 WHERE id = 20; INSERT INTO t VALUES (20, 'new');
-- The key itself is stored out of line and unchanged.
UPDATE long_key SET n = 1;
