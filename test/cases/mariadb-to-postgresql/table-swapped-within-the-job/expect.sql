SELECT set_config('search_path', schemaname, false) FROM pg_tables WHERE tablename = 't';
SELECT id, a, b FROM t ORDER BY id;
-- = 1 | 1 | 7
-- = 2 | 2 | 2
