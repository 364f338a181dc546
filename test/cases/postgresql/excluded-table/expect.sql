-- @ differs
SELECT id, to_regclass('audit_log'), to_regnamespace('other') FROM t;
-- = 1 | NULL | NULL
