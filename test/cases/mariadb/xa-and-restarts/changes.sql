XA START 'a'; INSERT INTO t VALUES (1, 'x'); XA END 'a'; XA PREPARE 'a'; XA ROLLBACK 'a';
XA START 'b'; INSERT INTO t VALUES (2, 'x'); XA END 'b'; XA PREPARE 'b';
-- @ source other
INSERT INTO t VALUES (3, 'x');
-- @ wait
-- @ kill
INSERT INTO t VALUES (4, 'x');
-- @ source
XA COMMIT 'b';
