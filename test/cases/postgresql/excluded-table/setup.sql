CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE audit_log(v int);
CREATE SCHEMA other;
CREATE TABLE other.t(id int PRIMARY KEY);
