INSERT INTO t VALUES (1, 0, repeat('x', 9000)), (3, 0, repeat('z', 9000)), (4, 0, repeat('d', 9000));
INSERT INTO whole SELECT * FROM t;
-- @ wait
UPDATE t SET n = 1;
UPDATE whole SET n = 1;
INSERT INTO t VALUES (2, 0, repeat('y', 9000)); UPDATE t SET n = 1 WHERE id = 2;
INSERT INTO whole VALUES (2, 0, repeat('y', 9000)); UPDATE whole SET n = 1 WHERE id = 2;
-- A real NULL is not an unchanged value, and a row can be gone before it is read again.
UPDATE t SET big = NULL WHERE id = 3; UPDATE t SET n = 2 WHERE id IN (3, 4); DELETE FROM t WHERE id = 4;
