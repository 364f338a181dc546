-- The checkpoint passes rows of a transaction that is still open, and the stream restarts there.
-- @ source slow
BEGIN;
INSERT INTO t VALUES (1, 'begun first');
-- @ source
INSERT INTO t VALUES (2, 'committed first');
-- @ wait
-- @ reschedule
-- @ source slow
UPDATE t SET v = 'seen by the other' WHERE id = 2;
COMMIT;
