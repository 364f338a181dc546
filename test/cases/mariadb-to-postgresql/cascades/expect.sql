SELECT set_config('search_path', schemaname, false) FROM pg_tables WHERE tablename = 'tagged';
SELECT p, COUNT(*), MIN(n) FROM c GROUP BY p ORDER BY p;
-- = 1 | 700 | 1
-- = 3 | 1 | 9
-- = 5 | 1 | 1
SELECT (SELECT COUNT(*) FROM g WHERE p IS NULL), (SELECT SUM(id) FROM tree), (SELECT tag FROM tagged WHERE id <= 3);
-- = 702 | 12 | SQL
