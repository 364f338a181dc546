SELECT ID, V FROM t;
-- = 1 | ok
