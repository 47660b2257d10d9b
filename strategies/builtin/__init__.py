"""The strategies that come with sinnbot."""
