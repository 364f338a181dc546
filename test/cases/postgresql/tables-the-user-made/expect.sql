SELECT p.id, email, note, c.id FROM parent p JOIN child c ON parent = p.id ORDER BY 1;
-- = 1 | b | only here | 11
-- = 2 | d | only here | 20
-- = 3 | c | only here | 30
