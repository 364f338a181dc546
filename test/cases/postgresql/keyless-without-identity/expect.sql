SELECT to_regclass('fine'), to_regnamespace('_baton');
-- = NULL | NULL
-- @ source
UPDATE history SET v = 2 RETURNING v;
-- = 2
