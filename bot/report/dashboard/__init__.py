"""This package makes the pages about paper accounts, which `bot.web` serves and the daemon saves as a snapshot."""
