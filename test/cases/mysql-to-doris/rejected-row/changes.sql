INSERT INTO t VALUES (1, 'ok'), (3, 'gone');
-- @ wait
DELETE FROM t WHERE id = 3;
-- @ wait
INSERT INTO t VALUES (2, 'far too long');
