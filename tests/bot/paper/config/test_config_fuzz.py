"""Whatever a config holds, the loader gives a result or an InputError. SINNBOT_FUZZ_CASES makes the run longer."""

import os
import random
from collections import Counter

from bot.engine.rules import Rules
from bot.paper.config.reading import read_config
from bot.paper.config.template import write_config
from data import InputError

KEYS = [
    *vars(Rules()),
    *[
        "sources",
        "live",
        "exchange",
        "closed",
        "patience_minutes",
        "page",
        "alpaca_url",
        "date_order",
        "decimal",
        "prices",
        "accounts",
    ],
    *["strategy", "set", "seed", "trade", "broker", "set.rise", "set.layers", "set.window", "set.seed"],
]
TEXTS = ['""', '"."', '"/"', '"~nobody-at-all/x"', '"a\\u0000b"', f'"{"X" * 5000}"', '"é"', '"XLON"', '"dmy"', '"hold"']
TEXTS += ['":"', '"a.py:f"', '"a\\u0000.py:f"', '"sinnbot.toml:f"', '"alpaca"', '"AAPL"']
VALUES = [
    *TEXTS,
    *(f"[{text}]" for text in TEXTS),
    *[
        "0",
        "1",
        "-1",
        "0.5",
        "1e308",
        "nan",
        "inf",
        "true",
        "false",
        "[]",
        "{}",
        "[[]]",
        "{a=1}",
        "2030-01-09",
        "[0001-01-01]",
        "[9999-12-31]",
        "07:00:00",
    ],
    "9" * 400,
    "9" * 5000,
    "[" * 2000 + "]" * 2000,
]


def mutated(text, rng):
    lines = text.splitlines()
    for _ in range(rng.randint(1, 2)):
        place, kind = rng.randrange(len(lines)), rng.random()
        if kind < 0.6:
            lines.insert(place, f"{rng.choice(KEYS)} = {rng.choice(VALUES)}")
        elif kind < 0.9:
            place = rng.choice([i for i, line in enumerate(lines) if " = " in line])
            lines[place] = f"{lines[place].lstrip('# ').partition(' = ')[0]} = {rng.choice(VALUES)}"
        else:
            lines[place] = lines[place][: rng.randrange(20)] + chr(rng.randrange(256))
    return "\n".join(lines).encode(rng.choice(["utf-8"] * 8 + ["latin-1", "utf-16"]))


def test_every_config_gives_a_result_or_a_plain_message(tmp_path):
    path, outcomes = tmp_path / "sinnbot.toml", Counter()
    write_config(path, [])
    text = path.read_text()
    for seed in range(int(os.environ.get("SINNBOT_FUZZ_CASES", 2000))):
        path.write_bytes(mutated(text, random.Random(seed)))
        try:
            outcomes["read"] += bool(read_config(path).accounts)
        except InputError as error:
            outcomes["refused"] += path.name in str(error)
    assert min(outcomes["read"], outcomes["refused"]) > 20
