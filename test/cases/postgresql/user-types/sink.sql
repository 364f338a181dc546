ALTER ROLE @sink_role@ SET DateStyle = 'SQL, MDY';
