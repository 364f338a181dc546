CREATE TABLE t(id int PRIMARY KEY, ts timestamp, n numeric, f float8);
CREATE TABLE keys(k float8, d date, PRIMARY KEY(k, d));
