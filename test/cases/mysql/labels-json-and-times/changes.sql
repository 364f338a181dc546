SET sql_mode = '', time_zone = '+05:30', binlog_transaction_compression = ON;
INSERT INTO t VALUES (1, '1', 'r,x', JSON_OBJECT('d', 3e0, 'm', CAST(2.25 AS DECIMAL(4, 2)), 'u', 18446744073709551615),
  '2021-00-00', '0000-00-00 00:00:00', 0, '-00:00:00.25', '2021-01-01 05:30:00');
INSERT INTO t(id, e, s, j) VALUES (2, 'x,y', '', 'null'), (3, NULL, NULL, NULL);
