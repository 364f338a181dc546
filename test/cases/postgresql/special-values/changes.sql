INSERT INTO t VALUES (1, '-infinity', 'NaN', 'NaN'), (2, 'infinity', 'Infinity', '-Infinity'), (3, '0050-06-01 BC', 0, '-0');
INSERT INTO keys VALUES ('NaN', 'infinity'), (0, '0001-01-01 BC'), ('Infinity', '-infinity');
-- @ wait
UPDATE keys SET k = '-0' WHERE k = 0;
DELETE FROM keys WHERE k = 'NaN';
