tables: [c]
