SELECT (SELECT string_agg(id::text, ',' ORDER BY id) FROM t), (SELECT string_agg(id::text, ',' ORDER BY id) FROM log);
-- = 1,2,3 | 1,2,3
