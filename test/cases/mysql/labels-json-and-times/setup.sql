CREATE TABLE t(id int PRIMARY KEY, e enum('2', '1', 'x,y'), s set('r', 'w', 'x'), j json,
  d date, dt datetime(6), y year, tm time(2), ts timestamp NULL);
