INSERT INTO t VALUES
  ('it''s ok', 1.5, '{sad,"a,b","",NULL}', ROW(ARRAY[ROW('2021-02-03', 'sad', '{"x y",NULL}')::kinds.visit, NULL], 0.1), '[1.5,2.5)', '{[1,2],[4,5]}', '{empty}', 0),
  ('', 2, NULL, ROW(NULL, NULL), NULL, NULL, NULL, 0),
  ('first', 3, '{}', NULL, NULL, NULL, NULL, 0),
  ('sad', 4, NULL, NULL, NULL, NULL, NULL, 0);
-- @ wait
UPDATE t SET n = 1;
DELETE FROM t WHERE m = 'sad';
