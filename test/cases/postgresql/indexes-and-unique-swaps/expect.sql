SELECT id, email FROM t ORDER BY id;
-- = 1 | b
-- = 2 | a
-- = 4 | c
SELECT indisprimary, indisunique, substring(pg_get_indexdef(indexrelid) FROM 'USING (.*)') FROM pg_index WHERE indrelid = 't'::regclass ORDER BY 3;
-- = f | t | btree (email)
-- = t | t | btree (id)
-- = f | t | btree (lower(nick)) WHERE (score > 0)
-- = f | f | btree (score DESC)
