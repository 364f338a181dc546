SELECT count(*), count(*) FILTER (WHERE id BETWEEN 2001 AND 7000) FROM t;
-- = 2001 | 0
