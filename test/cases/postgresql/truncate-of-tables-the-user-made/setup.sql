CREATE TABLE parent(id int PRIMARY KEY);
CREATE TABLE child(id int PRIMARY KEY, parent int);
INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1);
