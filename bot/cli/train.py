"""`sinnbot train` pretrains networks on the user's own market, and writes them to a file."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import Prices, Seed, Sources
from bot.cli.output import show


def train(
    sources: Sources = None,
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="Where to write the networks.")],
    seed: Seed = None,
    prices: Prices,
) -> None:
    """Train a network for each year on a wide market of daily bars, to use in place of the shipped ones.

    \b
    Example:
      sinnbot train prices/ --members members.csv --out mine.npz
      sinnbot forecast prices/AAPL.csv --set networks=mine.npz
    """
    from strategies.forecasting import pretrained
    from strategies.forecasting.pretraining import pretrain

    networks = pretrain(prices.load(sources).universe, seed or 0)
    pretrained.save(networks, out)
    show(f"Wrote networks for the bars after {networks[0].through} to {out}.")
    show(f"The newest of the {len(networks)} has learned up to {networks[-1].through}. Use --set networks={out}.")
