CREATE TABLE t(id int PRIMARY KEY, b bool, s smallint, big bigint, f real, d double precision, exact numeric(38, 10), wide numeric(60, 20), free numeric,
  rounded numeric(5), v varchar(2), raw bytea, bits varbit(5), j jsonb, u uuid, day date, ts timestamp, tz timestamptz(3), clock time, list int[]);
CREATE TABLE odd_key(a float8, b bytea, c numeric, id int, PRIMARY KEY(a, b, c));
CREATE TABLE unfit(id int PRIMARY KEY, d float8, n numeric(5, 2), day date, tz timestamptz);
DO $$ BEGIN IF current_setting('server_version_num')::int >= 150000 THEN EXECUTE 'ALTER TABLE t ALTER rounded TYPE numeric(3, -2)'; END IF; END $$;
