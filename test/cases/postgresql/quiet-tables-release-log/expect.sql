-- @ differs
SELECT id, to_regclass('noise') FROM t;
-- = 1 | NULL
