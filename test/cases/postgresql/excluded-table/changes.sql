INSERT INTO t VALUES (1); INSERT INTO audit_log VALUES (1); INSERT INTO other.t VALUES (2);
-- This would fail if the keyless table were published.
UPDATE audit_log SET v = 2;
ALTER TABLE audit_log ADD note text;
