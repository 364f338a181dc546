tables: [public.t]
