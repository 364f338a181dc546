SELECT id, n, a, title, old FROM renamed ORDER BY id;
-- = 1 | 0 | 1 | it's | 8
-- = 2 | 2 | 2 | it's | 9
-- = 5000000000 | 3 | 100000 | it's | 8
INSERT INTO renamed(n, a) VALUES (5, 5);
SELECT id FROM renamed WHERE n = 5;
-- = 5000000002
