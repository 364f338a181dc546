ALTER TABLE orders DROP CONSTRAINT orders_pkey;
-- @ eventually
SELECT count(*) FROM pg_publication_tables;
-- = 0
UPDATE orders SET v = 2;
