-- @ sink
SELECT set_config('search_path', schemaname, false) FROM pg_tables WHERE tablename = 't';
CREATE VIEW ids AS SELECT id FROM t;
-- @ source
-- @ pause
UPDATE t SET a = 2;
CREATE TABLE shadow(id int PRIMARY KEY, b int, a int);
INSERT INTO shadow SELECT id, NULL, a FROM t;
RENAME TABLE t TO retired, shadow TO t;
DROP TABLE retired;
INSERT INTO t VALUES (2, 20, 3);
-- @ resume
-- @ wait
-- @ reschedule
