INSERT INTO "Odd ""Schema"".x"."ta'ble; -- \ %s $1" VALUES (1, 'lower', 'upper', 'x', 1, 2), (2, '', '', 'y', 3, 4);
INSERT INTO "order" VALUES (1, 'u', 1, 2, 3, 4, 5, 6, 7);
INSERT INTO "Order" VALUES (2), (3);
INSERT INTO "sixty_three_bytes_long_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx1" VALUES (1, 1);
INSERT INTO "sixty_three_bytes_long_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx2" VALUES (1, 2);
INSERT INTO keyless VALUES (1, 2, 3, 'r', 4);
-- @ wait
UPDATE "Odd ""Schema"".x"."ta'ble; -- \ %s $1" SET "select" = 5, " " = 9 WHERE "select" = 1;
DELETE FROM "Odd ""Schema"".x"."ta'ble; -- \ %s $1" WHERE "select" = 2;
UPDATE "order" SET t = 8;
UPDATE "Order" SET id = id;
UPDATE "sixty_three_bytes_long_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx2" SET v = 3;
UPDATE keyless SET n = 5;
