import json
import os
import subprocess
import sys

import pandas as pd
import pytest
import typer

import bot
import data
from bot.cli import build
from bot.report import json_export
from tests.commands import SINNBOT, sinnbot
from tests.markets import bars_of, random_walks, write_files


def command_names(command=None, path=()):
    command = command or typer.main.get_command(build())
    children = getattr(command, "commands", {})
    if not children:
        return [path]
    return [name for key, child in children.items() for name in command_names(child, (*path, key))]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", command_names(), ids=" ".join)
def test_every_help_has_an_example_and_fits(name):
    ran = sinnbot(*name, "--help")
    assert (ran.code, f"  sinnbot {' '.join(name)}" in ran.out) == (0, True)
    assert max(map(len, ran.out.splitlines())) <= 80


def test_help_keeps_the_usual_flags_apart_from_the_rest():
    usual, rest = sinnbot("backtest", "--help").out.split("Reading prices")
    assert ("--end" in usual, "--decimal" in rest, "--cash" in rest.partition("Trading rules")[2]) == (True, True, True)


def test_help_loads_no_heavy_library():
    code = "import sys, bot.cli; bot.cli.build(); print({'numpy', 'pandas', 'numba', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_backtest_json_and_csv_agree_with_python():
    flags = "--start 2005-01-01 --end 2006-12-31 --cash 5000 --fee-bps 2 --whole-shares --set rise=0.03"
    printed = sinnbot("backtest", "rise-fall", *flags.split(), "--json", "--fills", "f.csv", "--equity", "e.csv").json
    result = bot.backtest(
        "rise-fall",
        data.load(),
        start="2005-01-01",
        end="2006-12-31",
        cash=5000,
        fee_bps=2,
        whole_shares=True,
        set={"rise": 0.03},
    )
    assert (printed["start"], printed["end"]) == ("2005-01-03", "2006-12-29")
    assert result.summary._asdict().items() <= printed.items()
    assert (
        [fill["shares"] for fill in printed["fills"]]
        == pd.read_csv("f.csv")["shares"].tolist()
        == result.fills["shares"].tolist()
    )
    assert pd.read_csv("e.csv")["equity"].tolist() == result.equity.tolist()


@pytest.mark.parametrize(
    "command",
    ["backtest crossover", "signals neural", "compare", "forecast", "data show", "sweep crossover --grid fast=2:9:1"],
)
def test_output_is_plain_fits_80_columns_and_names_the_sample(command):
    ran = sinnbot(*command.split(), *([] if command == "data show" else ["--end", "2003-01-01"]))
    assert (ran.code, "sample" in ran.out + ran.err, "\x1b" in ran.out) == (0, True, False)
    assert max(map(len, ran.out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("backtest hold missing.csv", "missing.csv"),
        ("backtest rise-fal", "Did you mean 'rise-fall'?"),
        ("backtest rise-fall --set rize=1", "Did you mean 'rise'?"),
        ("backtest rise-fall --set rise=lots", "rise must be a number"),
        ("backtest rise-fall --set rise", "NAME=VALUE"),
        ("backtest rise-fall --set fall=5", "fractions"),
        ("backtest neural --end 2000-06-01", "Too little history"),
        ("compare --end 2000-06-01", "Too little history"),
        ("forecast --end 2000-06-01", "Too little history"),
        ("backtest hold --start 2030-01-01", "No bars from"),
        ("backtest hold --end 1990-01-01", "No bars up to"),
        ("backtest hold --start soon", "not a date"),
        ("backtest hold --start 01/02/2005", "2020-01-31"),
        ("backtest hold --cash 0", "cash must be"),
        ("backtest hold --trade APPL", "Did you mean 'AAPL'?"),
        ("backtest hold --fills nowhere/fills.csv", "nowhere"),
        ("compare --out nowhere/report.html", "no folder nowhere"),
        ("backtest hold --fills .", "is a folder"),
        ("backtest hold --fills a.csv --trades ./a.csv", "written twice"),
        ("backtest nothing.py:f", "nothing.py"),
        ("backtest mine.py", "mine.py:FUNCTION"),
    ],
)
def test_bad_input_gets_one_plain_message(command, message):
    ran = sinnbot(*command.split())
    errors = [line for line in ran.err.splitlines() if line.startswith("Error: ")]
    assert (ran.code, ran.out, len(errors)) == (2, "", 1)
    assert message in errors[0]


def test_a_misspelt_command_gets_a_suggestion():
    ran = sinnbot("backtets")
    assert (ran.code, "backtest" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(bars):\n    x = 1\n    return bars.closes\n", "line 3: AttributeError"),
        ("from strategies import sma\ndef f(bars):\n    return sma(bars.close, 0)\n", "line 3: sma needs"),
        ("def f(bars):\n    bars.close[0] = 1\n", "read-only"),
        ("\ndef f(bars)\n", "line 2: SyntaxError"),
        ("import nothing_like_it\n", "line 1: ModuleNotFoundError"),
        ("def f(bars):\n    pass\n", "returned nothing"),
        ("def f(bars, days):\n    pass\n", "--set days=VALUE"),
        ("def ff(bars):\n    pass\n", "Did you mean 'ff'?"),
    ],
)
def test_an_error_in_a_users_file_shows_their_line(tmp_path, code, message):
    (tmp_path / "mine.py").write_text(code)
    ran = sinnbot("backtest", "mine.py:f")
    assert (ran.code, message in ran.err) == (2, True), ran.err


def test_a_users_file_may_have_our_names_and_return_a_frame(tmp_path):
    for name in "data.py", "bot.py":
        (tmp_path / name).write_text("raise SystemExit('not ours')")
    (tmp_path / "weights.py").write_text("IBM = 0.5")
    (tmp_path / "strategies.py").write_text(
        "from __future__ import annotations\nimport weights\nfrom strategies import sma\n"
        "def f(bars, on: bool = False, days: int | None = None):\n"
        "    frame = bars.frame(sma(bars.close, days) * 0)\n"
        "    frame['IBM'] += weights.IBM * on\n"
        "    return frame.iloc[:, ::-1]\n"
    )
    command = [SINNBOT, "signals", "strategies.py:f", "--set", "on=yes", "--set", "days=3"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line.split()[0] for line in lines if "50.0%" in line] == ["IBM"]


def test_signals_say_what_changed(tmp_path):
    nan = float("nan")
    write_files(bars_of(A=[100, 100, 110], B=[100, 110, 100], C=[100, 101, 102], D=[100, 110, nan]), tmp_path / "p")
    signals = sinnbot("signals", "rise-fall", "p", "--json").json["signals"]
    assert [(row["change"], row["target"]) for row in signals] == [
        ("buy", 0.25),
        ("sell", 0),
        ("none", 0),
        ("no bar", 0.25),
    ]
    assert signals[2]["buy at"] == pytest.approx(105)


def test_symbols_stay_text(tmp_path):
    closes = random_walks(1, 50, 2)
    closes.frame(closes.close).set_axis(["=1+1", "[red]x\x1b[2J"], axis=1).to_csv("wide.csv", index_label="date")
    ran = sinnbot("backtest", "hold", "wide.csv", "--fills", "f.csv")
    assert ("[red]x" in ran.out.lower(), "\x1b" in ran.out + ran.err) == (True, False)
    assert "'=1+1" in pd.read_csv("f.csv")["symbol"].tolist()


@pytest.mark.parametrize("fault", ["damaged", "unwritable"])
def test_a_broken_cache_does_not_stop_compiled_code(tmp_path, fault):
    def average():
        code = "from strategies import sma; print(sma([1, 2, 4], 2)[-1])"
        environment = os.environ | {"SINNBOT_HOME": str(tmp_path / "cache")}
        return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True).stdout

    if fault == "unwritable":
        (tmp_path / "cache").write_text("a file, where the folder should be")
    else:
        average()
        files = list(tmp_path.glob("cache/**/*.nb?"))
        assert files
        for path in files:
            path.write_bytes(path.read_bytes()[:40])
    assert average() == "3.0\n"


@pytest.mark.parametrize(
    ("end", "last"), [("2005", "2005-12-30"), ("2005-03", "2005-03-31"), ("3 Mar 2005", "2005-03-03")]
)
def test_the_end_is_inclusive(end, last):
    assert sinnbot("backtest", "hold", "--end", end, "--json").json["end"] == last


@pytest.mark.parametrize(
    "command",
    [
        "backtest hold p/S00.csv --trades",
        "backtest hold --benchmark p/S00.csv --equity",
        "forecast p/ --history",
        "sweep hold p/ --grid cash=9 --csv",
    ],
)
def test_an_input_is_never_overwritten(tmp_path, command):
    prices = write_files(random_walks(1, 400, 1), tmp_path / "p") / "S00.csv"
    before = prices.read_bytes()
    assert "inputs" in sinnbot(*command.split(), prices).err
    assert prices.read_bytes() == before


def test_a_report_does_not_replace_a_strategy_that_is_compared(tmp_path):
    code = "def f(bars):\n    return bars.close * 0\n"
    (tmp_path / "mine.py").write_text(code)
    assert "inputs" in sinnbot("compare", "--strategy", "mine.py:f", "--out", "mine.py").err
    assert (tmp_path / "mine.py").read_text() == code


def test_a_table_too_wide_for_the_terminal_keeps_its_numbers_whole(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    shown = sinnbot("compare", "--strategy", "crossover", "--end", "2001").out
    (row,) = [line for line in shown.splitlines() if line.startswith("Final")]
    assert f"{bot.backtest('crossover', data.load(), end='2001').summary.final_equity:,.2f}" in row


@pytest.mark.parametrize("count", [0, 1, json_export.ROWS_AT_ONCE + 1])
def test_json_with_many_rows_or_none_is_whole(count):
    table = pd.DataFrame({"n": range(count), "x": float("nan"), "name": '"]}'})
    text = "".join(json_export.json_with_rows({"first": 1}, "rows", table))
    assert json.loads(text) == {"first": 1, "rows": [{"n": n, "x": None, "name": '"]}'} for n in range(count)]}


def test_a_frame_is_matched_by_its_labels():
    bars = bars_of(A=[1, 2, 3], B=[1, 2, 3])

    def newest_first(bars):
        return pd.DataFrame({"B": 0, "A": bars.close[:, 0] > 1}, bars.times)[::-1]

    assert bot.backtest(newest_first, bars).targets.tolist() == [[0, 0], [1, 0], [1, 0]]
    with pytest.raises(data.InputError, match="columns b, a"):
        bot.backtest(lambda bars: newest_first(bars).rename(columns=str.lower), bars)


@pytest.mark.parametrize("command", ["backtest vol-target", "compare --strategy vol-target"])
def test_a_strategy_that_only_resizes_is_not_shown_as_idle(command):
    fills = bot.backtest("vol-target", data.load()).fills
    (shown,) = [line.split()[1] for line in sinnbot(*command.split()).out.splitlines() if line.startswith("Fills")]
    assert shown == f"{len(fills):,}"


def test_running_out_of_memory_is_one_plain_error(monkeypatch):
    monkeypatch.setattr("bot.research.backtest.simulate", lambda *_: bytearray(2**58))
    ran = sinnbot("backtest", "hold")
    assert ran.code == 2 and ran.err.splitlines()[-1].startswith("Error: This job ran out of memory.")


@pytest.mark.parametrize("command", [["compare"], ["backtest", "neural"], ["sweep", "crossover", "--grid", "fast=2,3"]])
def test_a_run_that_cannot_fit_is_refused_with_its_estimate(command, monkeypatch):
    monkeypatch.setattr("bot.research.setup.ENGINE_BYTES", 2**36)
    ran = sinnbot(*command)
    assert ran.code == 2 and "on 5 symbols and" in ran.err and "GiB of memory, and" in ran.err
