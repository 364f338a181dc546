CREATE TABLE t(id int PRIMARY KEY);
ALTER ROLE @source_role@ SET logical_decoding_work_mem = '64kB';
