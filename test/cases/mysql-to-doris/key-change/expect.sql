SELECT id, n FROM t;
-- = 2 | 1
SELECT k FROM folded;
-- = A
SELECT id FROM emptied;
-- = 2
