tables: [public.events]
