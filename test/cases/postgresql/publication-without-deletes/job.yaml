publication: inserts_only
