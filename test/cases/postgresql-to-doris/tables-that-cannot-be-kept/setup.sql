CREATE TABLE keyless(n int);
ALTER TABLE keyless REPLICA IDENTITY FULL;
CREATE TABLE appended(id int PRIMARY KEY);
CREATE TABLE narrow(id int PRIMARY KEY, seen timestamp, note text);
