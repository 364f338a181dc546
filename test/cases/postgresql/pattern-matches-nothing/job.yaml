tables: [public.orders, public.oders]
