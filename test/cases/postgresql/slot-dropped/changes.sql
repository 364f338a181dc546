-- @ pause
SELECT pg_drop_replication_slot('@tag@');
INSERT INTO t VALUES (1);
-- @ resume
