CREATE TABLE p(id int PRIMARY KEY);
CREATE TABLE c(p int, n int, PRIMARY KEY(p, n), FOREIGN KEY(p) REFERENCES p(id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE g(p int, n int, FOREIGN KEY(p, n) REFERENCES c(p, n) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE tree(id int PRIMARY KEY, up int, FOREIGN KEY(up) REFERENCES tree(id) ON DELETE CASCADE);
CREATE TABLE tag(name varchar(9) PRIMARY KEY) COLLATE utf8mb4_general_ci;
CREATE TABLE tagged(id int PRIMARY KEY, tag varchar(9), FOREIGN KEY(tag) REFERENCES tag(name) ON DELETE CASCADE ON UPDATE CASCADE) COLLATE utf8mb4_general_ci;
INSERT INTO p VALUES (1), (2), (3), (4), (5);
INSERT INTO c SELECT id, 1 FROM p;
-- More children than go in one statement.
INSERT INTO c WITH RECURSIVE s(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM s WHERE n < 700) SELECT id, n FROM p, s WHERE id = 1;
-- MySQL 9.6 refuses an update that cascades through c, so the parent that is updated has other children.
DELETE FROM c WHERE p = 2;
INSERT INTO g SELECT * FROM c;
CREATE TABLE one(p int PRIMARY KEY, FOREIGN KEY(p) REFERENCES p(id) ON UPDATE CASCADE);
INSERT INTO one VALUES (2);
CREATE TABLE two(id int PRIMARY KEY, p int, FOREIGN KEY(p) REFERENCES one(p) ON UPDATE CASCADE);
INSERT INTO two VALUES (1, 2);
INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, NULL), (6, 5);
INSERT INTO tag VALUES ('go'), ('sql'), ('it''s');
INSERT INTO tagged VALUES (1, 'GO'), (2, 'go '), (3, 'Sql'), (4, 'IT''S');
