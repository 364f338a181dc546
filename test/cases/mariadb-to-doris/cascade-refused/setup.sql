CREATE TABLE p(name text, id int PRIMARY KEY);
CREATE TABLE c(id int PRIMARY KEY, p int, FOREIGN KEY(p) REFERENCES p(id) ON DELETE CASCADE);
INSERT INTO p VALUES ('a', 1), ('b', 2), ('c', 3);
INSERT INTO c VALUES (1, 1), (2, 2), (3, 3);
