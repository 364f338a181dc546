CREATE TABLE t(id int PRIMARY KEY, v text UNIQUE);
CREATE TABLE keyless(v int);
INSERT INTO t VALUES (1, 'a'); INSERT INTO keyless VALUES (1), (1);
-- A copy alone needs only the right to read.
-- @ grant
ALTER ROLE @source_role@ NOREPLICATION;
REASSIGN OWNED BY @source_role@ TO postgres;
GRANT SELECT ON t, keyless TO @source_role@;
