-- COPY logs many rows in one record. The reader dies in the middle of applying them.
-- @ sink blocker
BEGIN;
INSERT INTO t VALUES (2, 'in the way');
-- @ source
COPY log FROM PROGRAM 'seq 3'; COPY t(id) FROM PROGRAM 'seq 3';
-- @ sink
-- @ eventually
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock';
-- = 1
-- @ kill
-- @ sink blocker
ROLLBACK;
