"""This package rebuilds an account from its recorded decisions, to correct its books or to check them."""
