-- @ pause
INSERT INTO orders VALUES (2);
-- @ sink
DROP SCHEMA _baton CASCADE;
-- @ resume
