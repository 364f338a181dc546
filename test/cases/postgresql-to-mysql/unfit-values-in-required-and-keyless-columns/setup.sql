CREATE TABLE t(n int, f float8 NOT NULL, j jsonb);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'NaN', '[1e400]'), (2, 'NaN', '[]'), (3, 1.5, '[]');
