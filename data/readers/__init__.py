"""This package reads prices, series, members and deposits from files, frames and vendors."""
