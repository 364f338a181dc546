CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
INSERT INTO t VALUES (1, 1, 'moved');
UPDATE t SET k = 2 WHERE id = 1;
-- @ wait
INSERT INTO t3 VALUES ('into the leaf', 3, 7);
UPDATE t4a SET id = 8;
