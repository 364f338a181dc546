CREATE TABLE t(id int PRIMARY KEY, a int, b int, j json);
INSERT INTO t VALUES (1, 0, 7, JSON_OBJECT('k', 1, 'pad', REPEAT('x', 500)));
