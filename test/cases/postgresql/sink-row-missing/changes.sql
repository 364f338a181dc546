-- Someone deletes a row in the sink, and the log lacks a value to make it again.
-- @ sink
DELETE FROM orders;
-- @ source
UPDATE orders SET n = 1;
