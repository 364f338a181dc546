publication: "DBA's \"pub\""
