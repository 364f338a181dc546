-- The log shows nothing of this.
ALTER TABLE orders ALTER amount TYPE int USING amount * 100;
