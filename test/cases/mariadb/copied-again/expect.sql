SELECT (SELECT SUM(a) FROM t), (SELECT SUM(id) FROM parts), (SELECT SUM(id) FROM child), (SELECT SUM(id) FROM fresh), (SELECT SUM(id) FROM dropped);
-- = 3.3 | 11 | 2 | 3 | 3
