CREATE TABLE a(id int PRIMARY KEY);
CREATE TABLE b(id int PRIMARY KEY, v text);
INSERT INTO a VALUES (1);
INSERT INTO b SELECT g, 'v' || g FROM generate_series(1, 1000) g;
