unfit_values: {zero_date: to_null}
