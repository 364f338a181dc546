SELECT set_config('search_path', schemaname, false) FROM pg_tables WHERE tablename = 't';
SELECT * FROM t ORDER BY id;
-- = 1 | 5
-- = 2 | 6
