SELECT quote_literal(m), s, (trip).visits[1].day, trip::text IS NULL, n FROM t ORDER BY m;
-- = 'first' | 3.00 | NULL | t | 1
-- = 'it''s ok' | 1.50 | 2021-02-03 | f | 1
-- = '' | 2.00 | NULL | f | 1
SELECT pg_typeof(m), pg_typeof(s), pg_typeof(ms), pg_typeof(trip), pg_typeof(r), pg_typeof(rs) FROM t LIMIT 1;
-- = kinds.mood | kinds.small | kinds.moods | kinds.trip | kinds.span | kinds.spans
