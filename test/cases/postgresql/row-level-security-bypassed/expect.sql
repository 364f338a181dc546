SELECT count(*) FROM secrets;
-- = 100
