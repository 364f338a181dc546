CREATE TABLE t(id int PRIMARY KEY, n int, big text);
CREATE TABLE folded(k varchar(5) COLLATE utf8mb4_general_ci PRIMARY KEY, n int);
CREATE TABLE emptied(id int PRIMARY KEY);
