"""An account rebuilt from its decisions; and by that, whether its books are right."""
