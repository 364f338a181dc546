SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES', NAMES utf8mb4;

CREATE TABLE numbers (
    id int PRIMARY KEY, flag boolean, tiny tinyint, utiny tinyint unsigned, small smallint, usmall smallint unsigned, medium mediumint, umedium mediumint unsigned,
    plain int, uplain int unsigned, big bigint, ubig bigint unsigned, single float, twice double, fixed decimal(30,4), whole decimal(10), one bit(1), some_bits bit(10), all_bits bit(64), yr year);
INSERT INTO numbers VALUES
    (1, true, 127, 255, 32767, 65535, 8388607, 16777215, 2147483647, 4294967295, 9223372036854775807, 9223372036854775807, 1.5, 1e300, 12345678901234567890.1234, 128, 1, b'1000000011', b'101', 2155),
    (2, false, -128, 0, -32768, 0, -8388608, 0, -2147483648, 0, -9223372036854775808, 0, -0.25, 5e-300, -0.0001, -128, 0, 0, 18446744073709551615, 1901);
INSERT INTO numbers (id) VALUES (3);

CREATE TABLE strings (
    id bigint PRIMARY KEY, padded char(4), short varchar(40), tiny tinytext, words text, medium mediumtext, long_words longtext, latin varchar(9) CHARACTER SET latin1,
    fixed_raw binary(4), raw varbinary(9), tiny_raw tinyblob, some_raw blob, long_raw longblob, doc json, feeling enum('sad', 'so so', 'it''s'), tags set('a', 'b', 'c'),
    place point, shape geometry, line linestring);
INSERT INTO strings VALUES
    (1, 'ab', 'a "quoted" \\ line\nand\ttab é 😀', 't', 'w', 'm', 'l', 'é', x'01020304', x'00ff10fbff', x'01', x'02', x'03', '{"b": null, "a": [1, 2.5, "x"]}', 'so so', 'a,c',
     ST_GeomFromText('POINT(1.5 -2)'), ST_GeomFromText('POINT(1 2)', 4326), ST_GeomFromText('LINESTRING(0 0, 1 1)')),
    (2, '', '', '', '', '', '', '', x'0100', '', '', '', '', '"s"', 'it''s', '', NULL, NULL, NULL);
INSERT INTO strings (id) VALUES (3);

CREATE TABLE times (
    id int PRIMARY KEY, day date, clock time, clock3 time(3), clock6 time(6), stamp datetime, stamp3 datetime(3), stamp6 datetime(6),
    instant timestamp NULL, instant3 timestamp(3) NULL, instant6 timestamp(6) NULL);
INSERT INTO times VALUES
    (1, '2024-02-29', '13:05:09', '13:05:09.25', '13:05:09.123456', '2024-02-29 13:05:09', '2024-02-29 13:05:09.25', '2024-02-29 13:05:09.123456',
     '2024-02-29 13:05:09', '2024-02-29 13:05:09.25', '2024-02-29 13:05:09.1'),
    (2, '1969-12-31', '838:59:59', '-13:05:09.25', '00:00:00', '1000-01-01', '1969-12-31 23:59:59.999', '9999-12-31 23:59:59.999999', '1970-01-01 00:00:01', '2038-01-19 03:14:07', '2000-01-01');
INSERT INTO times (id) VALUES (3);

CREATE TABLE defaults (
    id int AUTO_INCREMENT PRIMARY KEY, n int NOT NULL DEFAULT 7, minus bigint DEFAULT -1, flag boolean NOT NULL DEFAULT true,
    words varchar(9) NOT NULL DEFAULT 'it''s', short varchar(9) DEFAULT 'x', fixed decimal(6,2) NOT NULL DEFAULT 1.5, twice double DEFAULT 2.5, day date DEFAULT '2024-02-29',
    made timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP, stamp datetime(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6),
    feeling enum('sad', 'glad') NOT NULL DEFAULT 'glad', required text NOT NULL, doubled int AS (n * 2));
INSERT INTO defaults (required) VALUES ('r');

CREATE TABLE zeros (id int PRIMARY KEY, day date, stamp datetime, instant timestamp NULL, required_day date NOT NULL, required_stamp datetime NOT NULL, required_instant timestamp NOT NULL);
INSERT INTO zeros VALUES (1, '0000-00-00', '0000-00-00', '0000-00-00', '0000-00-00', '0000-00-00', '0000-00-00');

CREATE TABLE odd_Names (`second key` varchar(9), `1st` int, `naïve-col` int, PRIMARY KEY (`1st`, `second key`));
INSERT INTO odd_Names VALUES ('é"', 1, 2);
CREATE TABLE keyless (n int, words text);
INSERT INTO keyless VALUES (1, 'one'), (1, 'one');
CREATE TABLE whole (id int PRIMARY KEY, n int, words text);
INSERT INTO whole VALUES (1, 1, 'one');
CREATE TABLE emptied (id int PRIMARY KEY);
INSERT INTO emptied VALUES (1);
CREATE TABLE finished (id int PRIMARY KEY);
