-- A copy would remove this row.
-- @ sink
INSERT INTO t(id, a, v) VALUES (-1, 0, '');
-- @ source
-- @ pause
ALTER TABLE t ADD n int NOT NULL FIRST, ADD label varchar(9) DEFAULT 'it''s', DROP old;
INSERT INTO t(n, id, a, v, u) VALUES (2, 2, 2, 'two', 2);
ALTER TABLE t ADD old int DEFAULT 8, RENAME COLUMN label TO title;
UPDATE t SET old = 9 WHERE id = 2;
ALTER TABLE t MODIFY id bigint AUTO_INCREMENT, MODIFY a int NOT NULL AFTER u, MODIFY v varchar(400), MODIFY e enum('x', 'y', 'longer');
INSERT INTO t(n, id, a, v, e) VALUES (3, 5000000000, 100000, NULL, 'longer');
DROP INDEX by_u ON t;
UPDATE t SET u = 1, v = 'wider' WHERE id = 2;
RENAME TABLE t TO renamed;
INSERT INTO renamed(n, a) VALUES (4, 4);
DELETE FROM renamed WHERE n = 4;
-- @ resume
-- @ wait
-- @ sink
SELECT n, title, old FROM renamed WHERE id = -1;
-- = 0 | it's | 8
DELETE FROM renamed WHERE id = -1;
