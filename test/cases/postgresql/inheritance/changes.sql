INSERT INTO parent VALUES (1, 'p');
INSERT INTO child VALUES (1, 'c', 9), (2, 'c', 9);
-- @ wait
UPDATE parent SET v = v || '!' WHERE id = 1;
