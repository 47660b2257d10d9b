"""The top floor of `data`: from the names that a user gives, through the readers and the checks, to `Bars`."""
