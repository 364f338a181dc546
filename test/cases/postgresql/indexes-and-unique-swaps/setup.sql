CREATE TABLE t(id int PRIMARY KEY, email text NOT NULL UNIQUE, nick text, score int);
CREATE UNIQUE INDEX t_nick ON t(lower(nick)) WHERE score > 0;
CREATE INDEX t_score ON t(score DESC);
INSERT INTO t VALUES (1, 'a', 'A', 1), (2, 'b', 'B', 1), (3, 'c', 'C', 1);
