-- @ streaming
VACUUM FULL t;
CREATE INDEX ON t(v);
CLUSTER t USING t_pkey;
REINDEX TABLE t;
ANALYZE t;
COMMENT ON COLUMN t.v IS 'a comment';
GRANT SELECT ON t TO PUBLIC;
ALTER TABLE t SET (fillfactor = 50);
SELECT pg_logical_emit_message(true, 'an application', 'its own message');
INSERT INTO t VALUES (2, 2);
