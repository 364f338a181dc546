CREATE TABLE fine(id int PRIMARY KEY);
CREATE TABLE history(v int);
INSERT INTO history VALUES (1);
