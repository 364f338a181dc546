SELECT * FROM "Odd ""Schema"".x"."ta'ble; -- \ %s $1";
-- = 5 | lower | upper | x | 9 | 2
