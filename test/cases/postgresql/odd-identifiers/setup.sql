CREATE SCHEMA "Odd ""Schema"".x";
CREATE TABLE "Odd ""Schema"".x"."ta'ble; -- \ %s $1"("select" int PRIMARY KEY, "a""b" text, "A""B" text, "é 😀" text UNIQUE, " " int, "?column?" int);
CREATE TABLE "order"(id int PRIMARY KEY, "user" text, t int, s int, excluded int, k0 int, c0 int, op int, n int);
CREATE TABLE "Order"(id int PRIMARY KEY);
CREATE TABLE "sixty_three_bytes_long_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx1"(id int PRIMARY KEY, v int UNIQUE);
CREATE TABLE "sixty_three_bytes_long_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx2"(id int PRIMARY KEY, v int UNIQUE);
CREATE TABLE keyless(t int, s int, n int, "row" text, "count" int);
ALTER TABLE keyless REPLICA IDENTITY FULL;
