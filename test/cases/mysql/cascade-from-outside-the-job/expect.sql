-- @ differs
SELECT * FROM c;
-- = 3 | 3
