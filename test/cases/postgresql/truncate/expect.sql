SELECT (SELECT array_agg(id ORDER BY id) FROM a), (SELECT count(*) FROM b), (SELECT array_agg(id) FROM parted);
-- = {1,3} | 0 | {4}
