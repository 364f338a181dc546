SELECT p, COUNT(*), MIN(n) FROM c GROUP BY p ORDER BY p;
-- = 3 | 1 | 9
-- = 5 | 1 | 1
SELECT (SELECT COUNT(*) FROM g WHERE p IS NULL), (SELECT SUM(id) FROM tree), (SELECT tag FROM tagged WHERE id <= 3);
-- = 702 | 12 | SQL
SELECT p FROM two;
-- = 1
