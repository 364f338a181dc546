INSERT INTO t VALUES (1, 0, repeat('x', 9000), repeat('o', 8000)::bytea), (3, 0, repeat('z', 9000), repeat('p', 8000)::bytea);
INSERT INTO whole SELECT * FROM t;
-- @ wait
UPDATE t SET n = 1;
UPDATE whole SET n = 1;
-- Insert and update fold into one row.
INSERT INTO t VALUES (2, 0, repeat('y', 9000)); UPDATE t SET n = 1 WHERE id = 2;
INSERT INTO whole VALUES (2, 0, repeat('y', 9000)); UPDATE whole SET n = 1 WHERE id = 2;
-- Each update leaves out a different column, and a real NULL must not be taken for an unchanged value.
UPDATE t SET big = repeat('w', 7000) WHERE id = 3; UPDATE t SET other = NULL WHERE id = 3; UPDATE t SET n = 2 WHERE id = 3;
