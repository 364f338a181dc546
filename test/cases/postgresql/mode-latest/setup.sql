CREATE TABLE t(id int PRIMARY KEY, n int, big text);
ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
INSERT INTO t SELECT g, 0, repeat('x', 9000) FROM generate_series(1, 4) g;
