-- @ pause
INSERT INTO t VALUES (1);
SELECT pg_replication_slot_advance('@tag@', pg_current_wal_lsn());
INSERT INTO t VALUES (2);
-- @ resume
