exclude: [c]
