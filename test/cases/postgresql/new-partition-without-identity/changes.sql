-- A partition does not inherit its parent's replica identity.
CREATE TABLE events2 PARTITION OF events FOR VALUES IN (2);
-- @ eventually
SELECT count(*) FROM pg_publication_tables;
-- = 0
INSERT INTO events VALUES (2, 0);
UPDATE events SET v = 1;
