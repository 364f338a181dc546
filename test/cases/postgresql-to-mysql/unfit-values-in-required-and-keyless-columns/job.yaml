unfit_values: {nan: to_null, out_of_range: to_null}
