-- For a moment two rows have each key.
UPDATE t SET id = id + 1;
