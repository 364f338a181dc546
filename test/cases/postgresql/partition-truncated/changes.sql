TRUNCATE events2;
