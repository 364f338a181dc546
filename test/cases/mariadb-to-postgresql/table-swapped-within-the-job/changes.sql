-- @ streaming
-- As gh-ost does it, in a job that also picks up its shadow.
CREATE TABLE _t_gho LIKE t;
ALTER TABLE _t_gho ADD b int DEFAULT 7;
INSERT INTO _t_gho(id, a) SELECT * FROM t;
-- @ wait
RENAME TABLE t TO _t_del, _t_gho TO t;
INSERT INTO t VALUES (2, 2, 2);
DROP TABLE _t_del;
