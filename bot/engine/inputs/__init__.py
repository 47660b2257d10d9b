"""These modules put bars, rules and strategies into the form that the compiled kernel reads."""
