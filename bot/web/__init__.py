"""The live dashboard: its routes, and who may use them. The pages come from `bot.report`."""
