tables: [t]
