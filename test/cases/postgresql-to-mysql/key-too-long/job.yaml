unfit_values: {out_of_range: nearest}
