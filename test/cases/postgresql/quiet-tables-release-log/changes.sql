INSERT INTO noise SELECT repeat('x', 500) FROM generate_series(1, 20000);
CREATE TEMP TABLE mark AS SELECT pg_current_wal_lsn() AS lsn;
-- @ eventually
SELECT confirmed_flush_lsn >= lsn FROM pg_replication_slots, mark WHERE database = current_database();
-- = t
-- The converse: the slot stays behind a row that the sink has not stored.
-- @ sink
BEGIN;
LOCK t IN SHARE MODE;
-- @ source
INSERT INTO t VALUES (1); UPDATE mark SET lsn = pg_current_wal_insert_lsn();
INSERT INTO noise VALUES ('later');
-- @ sink watcher
-- @ eventually
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock';
-- = 1
-- @ source
CREATE TEMP TABLE blocked AS SELECT now() AS since;
-- @ eventually
SELECT reply_time > since + '1 s' FROM pg_stat_replication, blocked WHERE usename = '@source_role@';
-- = t
SELECT confirmed_flush_lsn <= lsn FROM pg_replication_slots, mark WHERE database = current_database();
-- = t
-- @ sink
COMMIT;
