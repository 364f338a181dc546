SELECT (SELECT array_agg(names ORDER BY k) FROM names), (SELECT array_agg(amounts ORDER BY k) FROM amounts), (SELECT k FROM spans);
-- = {"(A,1)","(B,2)"} | {"(1.00,2)","(3.00,0)"} | 24:00:00
