CREATE TABLE t(id int PRIMARY KEY, tiny tinyint unsigned, medium mediumint unsigned, big bigint unsigned, wide decimal(65, 30), v varchar(2) CHARACTER SET utf8mb4,
  latin varchar(2) CHARACTER SET latin1, raw varbinary(3), flags bit(3), choice enum('a', 'b'), span time(6), at datetime(6), ts timestamp(3) NULL, y year, day date);
