ALTER ROLE @source_role@ SET DateStyle = 'German, DMY';
ALTER ROLE @source_role@ SET IntervalStyle = sql_standard;
ALTER ROLE @source_role@ SET TimeZone = 'Asia/Kathmandu';
ALTER ROLE @source_role@ SET extra_float_digits = -15;
ALTER ROLE @source_role@ SET bytea_output = escape;
ALTER ROLE @source_role@ SET client_encoding = 'LATIN1';
ALTER ROLE @source_role@ SET standard_conforming_strings = off;
ALTER ROLE @source_role@ SET quote_all_identifiers = on;
ALTER ROLE @source_role@ SET search_path = nowhere;
CREATE TABLE t(
  id int PRIMARY KEY, touched int,
  bo bool, i2 int2, i4 int4, i8 int8, f4 float4, f8 float8, nu numeric, n2 numeric(10, 4), mo money,
  tx text, vc varchar(12), ch char(5), c1 "char", na name, by bytea, bi bit(5), vb varbit,
  da date, ti time, tz timetz, ts timestamp, t3 timestamp(3), tt timestamptz, iv interval, ym interval year to month,
  uu uuid, js json, jb jsonb, jp jsonpath, xm xml, ine inet, ci cidr, ma macaddr, m8 macaddr8,
  po point, li line, ls lseg, bx box, pa path, pg polygon, cc circle, tv tsvector, tq tsquery,
  oi oid, xi xid, x8 xid8, cd cid, td tid, ln pg_lsn, sn pg_snapshot, rt regtype, rc regconfig,
  r4 int4range, r8 int8range, rn numrange, rd daterange, rs tsrange, rz tstzrange,
  m4 int4multirange, mb int8multirange, mn nummultirange, md datemultirange, ms tsmultirange, mz tstzmultirange,
  ai int[], at text[], ab box[], ad timestamptz[], ay bytea[], aj jsonb[], af float8[], av interval[]);
CREATE TABLE keyless(LIKE t);
ALTER TABLE keyless REPLICA IDENTITY FULL;
