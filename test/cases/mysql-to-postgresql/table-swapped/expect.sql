SELECT id, COALESCE(b, -1), a FROM t JOIN ids USING (id) ORDER BY id;
-- = 1 | -1 | 2
-- = 2 | 20 | 3
