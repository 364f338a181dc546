INSERT INTO t(n) VALUES (1);
INSERT INTO keyless VALUES (1), (2);
-- @ wait
UPDATE t SET n = 4;
UPDATE keyless SET n = 5 WHERE n = 1;
DELETE FROM keyless WHERE n = 2;
