CREATE TABLE t(id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);
CREATE PUBLICATION "DBA's ""pub""" FOR TABLE t;
-- @ grant
REASSIGN OWNED BY @source_role@ TO postgres;
DROP OWNED BY @source_role@;
GRANT USAGE ON SCHEMA public TO @source_role@;
GRANT SELECT ON t TO @source_role@;
