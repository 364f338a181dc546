CREATE EXTENSION citext;
CREATE TABLE names(k citext PRIMARY KEY, n int);
CREATE TABLE amounts(k numeric PRIMARY KEY, n int);
CREATE TABLE spans(k interval PRIMARY KEY, n int);
INSERT INTO names VALUES ('a', 0), ('b', 0); INSERT INTO amounts VALUES (1.0, 0), (2.0, 0); INSERT INTO spans VALUES ('1 day', 0);
