CREATE TABLE t(id int PRIMARY KEY);
CREATE PUBLICATION inserts_only FOR TABLE t WITH (publish = 'insert');
