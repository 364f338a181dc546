CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE noise(v text);
