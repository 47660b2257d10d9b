"""The paper accounts as pages: served live by `bot.web`, or written once as a snapshot."""
