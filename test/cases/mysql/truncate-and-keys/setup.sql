CREATE TABLE t(id int PRIMARY KEY);
INSERT INTO t VALUES (1);
CREATE TABLE by_unique(k varchar(9) NOT NULL UNIQUE, v int);
INSERT INTO by_unique VALUES ('a', 0), ('B', 0);
CREATE TABLE bag(f float, j json, b binary(3));
INSERT INTO bag VALUES (1.2345678, '{"a": 1e0}', 'x'), (1.2345678, '{"a": 1e0}', 'x'), (NULL, NULL, NULL);
