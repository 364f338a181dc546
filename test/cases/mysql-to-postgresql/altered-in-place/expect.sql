SELECT id, n, a, title, old FROM renamed ORDER BY id;
-- = 1 | 0 | 1 | it's | 8
-- = 2 | 2 | 2 | it's | 9
-- = 5000000000 | 3 | 100000 | it's | 8
SELECT nextval(pg_get_serial_sequence('renamed', 'id'));
-- = 5000000002
