publication: p
