CREATE TABLE t(id int AUTO_INCREMENT PRIMARY KEY, a smallint, v varchar(3) NOT NULL, e enum('x', 'y'), u int, old int, UNIQUE KEY by_u(u));
INSERT INTO t VALUES (1, 1, 'one', 'y', 1, 1);
