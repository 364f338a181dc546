SELECT * FROM t ORDER BY id;
-- = 1 | begun first
-- = 2 | seen by the other
