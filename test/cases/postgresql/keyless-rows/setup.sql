CREATE TABLE t(a int, b int, j json, p point, x xml, n numeric, f float8, big text);
ALTER TABLE t REPLICA IDENTITY FULL, ALTER big SET STORAGE EXTERNAL;
