"""This package serves the live dashboard and decides who may use it. The pages come from `bot.report`."""
