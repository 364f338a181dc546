unfit_values: {nan: to_null, infinity: nearest, out_of_range: to_null}
table_properties: {replication_num: 1, compression: zstd}
