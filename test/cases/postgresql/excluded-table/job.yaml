tables: [public.*]
exclude: [public.audit*]
