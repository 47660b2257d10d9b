"""`sinnbot paper init` writes a first config file."""

from bot.cli.options import Sources
from bot.cli.output import say, show
from bot.cli.paper.options import CONFIG, SAMPLE_NOTE, ConfigFile


def init(sources: Sources = None, config: ConfigFile = CONFIG) -> None:
    """Write a config file with three accounts: neural, rise-fall and hold.

    \b
    Example:
      sinnbot paper init AAPL MSFT NVDA
    """
    from bot.paper.config.template import write_config

    write_config(config, sources or [])
    flag = "" if config == CONFIG else f" --config {config}"
    show(f"Wrote {config}. Next: sinnbot paper run{flag}")
    if not sources:
        say(SAMPLE_NOTE.format(config))
