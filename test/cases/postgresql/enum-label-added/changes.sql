ALTER TYPE mood ADD VALUE 'calm' BEFORE 'happy';
INSERT INTO t VALUES (2, 'calm', '{calm}');
