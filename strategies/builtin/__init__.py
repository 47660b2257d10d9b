"""This package holds the strategies that come with sinnbot."""
