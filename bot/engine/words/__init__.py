"""These modules describe orders, their reasons and a result's notable events in words."""
