CREATE TABLE shadow LIKE t;
RENAME TABLE t TO retired, shadow TO t;
