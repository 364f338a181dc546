-- @ state completed
SELECT (SELECT count(*) FROM keyless), (SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass);
-- = 2 | 2
-- @ source
SELECT (SELECT count(*) FROM pg_publication), (SELECT count(*) FROM pg_replication_slots WHERE database = current_database());
-- = 0 | 0
