-- Cut to the sink's length, this would be the key that is already there.
INSERT INTO t VALUES (repeat('x', 768) || ' ');
