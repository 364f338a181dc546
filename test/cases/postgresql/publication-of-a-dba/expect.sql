SELECT * FROM t;
-- = 1 | 1
-- @ source
SELECT pubname FROM pg_publication;
-- = DBA's "pub"
