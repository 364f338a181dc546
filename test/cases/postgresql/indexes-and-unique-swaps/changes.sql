UPDATE t SET email = '-', nick = '-' WHERE id = 1; UPDATE t SET email = 'a', nick = 'a' WHERE id = 2; UPDATE t SET email = 'b', nick = 'b' WHERE id = 1;
DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, 'c', 'c', 1);
