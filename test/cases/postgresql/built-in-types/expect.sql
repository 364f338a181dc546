SELECT f8, da, tt, iv, js, ai, at FROM t WHERE id = 1;
-- = 0.30000000000000004 | 2021-02-03 | 1883-11-18 12:25:21+00 | -1 years +2 days -03:04:05.000006 | {"b":  1.0, "a": "\u0000", "b": 2} | [-1:0][2:3]={{1,NULL},{3,4}} | {"NULL",NULL,"","a,b","{\"}","\\"," "}
SELECT string_agg(format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute
WHERE attrelid = 't'::regclass AND attname IN ('n2', 'vc', 'ch', 'c1', 'bi', 't3', 'ym', 'ab');
-- = numeric(10,4), character varying(12), character(5), "char", bit(5), timestamp(3) without time zone, interval year to month, box[]
SELECT count(*), sum(touched) FROM keyless;
-- = 3 | 3
