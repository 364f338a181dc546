SELECT id FROM briefly_out;
-- = 1
