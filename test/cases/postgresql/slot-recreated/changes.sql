-- @ pause
SELECT pg_drop_replication_slot('@tag@');
INSERT INTO t VALUES (1);
SELECT pg_create_logical_replication_slot('@tag@', 'pgoutput');
INSERT INTO t VALUES (2);
-- @ resume
