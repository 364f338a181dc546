-- @ pause
INSERT INTO t VALUES (1), (2);
ALTER TABLE t ADD c int DEFAULT 5;
UPDATE t SET c = 6 WHERE id = 2;
-- The catalog no longer has the default that the old rows got.
ALTER TABLE t ALTER c SET DEFAULT 7;
-- @ resume
