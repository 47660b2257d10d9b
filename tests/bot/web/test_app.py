"""The dashboard's routes: what they show, what they record, and whom they refuse."""

import io
import re
import stat
import subprocess
import sys
import urllib.request
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest

import bot
from bot.engine.kernel.codes import Kind
from bot.paper.clock import Clock
from bot.paper.store.journal import Journal
from bot.report.dashboard.wording import UNFILLED
from bot.web.access import Access, find_secret
from bot.web.app import create_app
from data import InputError
from tests.bot.paper.trading_day import TradingDay
from tests.bot.paper.world import HOLD, KEYS, RISE_FALL, World, lively, worked
from tests.bot.report.reading import Page
from tests.bot.web.serving import SECRET, app_of, settled
from tests.commands import sinnbot
from tests.data.readers.alpaca.fake_market_data import FakeMarketData
from tests.data.readers.vendors.exchange import Exchange
from tests.markets import bars_of

FREE = "live = true\ncash = 10000\nslippage_bps = 0\nwhole_shares = true\n"


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 110, 121, 121], B=[50, 50, 45, 45, 45]), FREE + HOLD)
    world.live(range(3))
    return world


def words(page):
    return " ".join(page.text.split())


def commands(world):
    return world.sql("SELECT account, command, symbol FROM commands")


def test_the_api_is_the_status_command(world):
    shown = app_of(world).test_client().get("/api/status").json
    printed = sinnbot("paper", "status", "--json", "--config", world.config_file).json
    assert shown["accounts"] == printed["accounts"] and shown.keys() == printed.keys()
    assert shown == world.status()


def test_an_account_shows_its_positions_orders_and_fills(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 110, 121], B=[50, 50, 45, 45]), FREE + HOLD)
    world.evening(0)
    client = app_of(world).test_client()
    assert "Buy 100 B, worth about 5,000, at Wednesday's open" in Page(client.get("/account?account=main").text).text
    world.live(range(1, 4))
    page = Page(settled(client, "/account?account=main"))
    held = page.tables["positions-of-main.csv"].set_index("symbol")
    assert held.loc["A", ["shares", "cost", "profit", "target"]].tolist() == [50, 100, 1050, 0.5]
    assert held["weight"].tolist() == pytest.approx([6050 / 10550, 4500 / 10550])
    assert "+550.00 day's change +550.00 (+5.50%)" in words(page)
    assert "No next orders" in page.text
    assert len(page.tables["fills-of-main.csv"]) == 2


def test_resting_orders_and_stops_are_shown(tmp_path):
    (tmp_path / "bids.py").write_text(
        "from strategies import buy, per_bar\n"
        "def bids(bars): return per_bar(step)\n"
        "def step(bar, position, account):\n"
        "    if not position.shares: return buy(shares=10, limit_price=95, stop_loss_price=80, good_for=5)\n"
    )
    world = World(tmp_path, worked(A=[100, 94, 96], B=[100, 99, 98]), FREE + HOLD.replace("hold", "bids.py:bids"))
    world.live(range(3))
    client = app_of(world).test_client()
    page = Page(settled(client, "/account?account=main"))
    assert page.tables["positions-of-main.csv"][["symbol", "cost", "stop"]].to_numpy().tolist() == [["A", 94, 80]]
    assert "Buy 10 B, worth about 950, limit 95, stop-loss 80, from" in page.text
    assert set(page.tables["unfilled-orders-of-main.csv"]["reason"]) == {UNFILLED["carried"]}
    assert "Bought 10 at 94.00" in words(Page(client.get(f"/symbol?account=main&symbol=A&day={world.label(1)}").text))
    assert "Asked for" in client.get(f"/symbol?account=main&symbol=A&day={world.label(0)}").text


def test_an_order_that_did_not_fill_has_its_reason(tmp_path):
    world = World(tmp_path, worked(A={"close": [100, 125], "open": [100, 125]}), FREE + HOLD)
    world.live(range(2))
    table = Page(settled(app_of(world).test_client(), "/account?account=main")).tables["unfilled-orders-of-main.csv"]
    assert table[["shares", "filled", "reason"]].to_numpy().tolist() == [[100, 80, "not enough cash"]]


def test_each_account_is_judged_from_its_own_first_day_as_a_backtest_would_be(tmp_path, monkeypatch):
    bars = lively(0, 75, 2, splits=0.02, dividends=0.02)
    world = World(tmp_path, bars, RISE_FALL)
    with world.daemon():
        world.live(range(60))
        world.configure(RISE_FALL + HOLD.replace("main", "young"))
        world.live(range(60, 75))
    client = app_of(world).test_client()
    page = Page(settled(client, "/"))
    found = bot.compare(["rise-fall", "hold"], bars, set={"rise": 0.02, "fall": 0.02})
    ours, held = (each.equity / 100_000 - 1 for each in found.results.values())
    lines = page.charts["Return"]
    assert lines["main"]["y"] == pytest.approx(list(ours))
    assert lines["yardstick of main"]["y"] == pytest.approx(list(held))
    assert lines["young"]["y"][59:61] == [None, 0]
    assert f"{abs(ours.iloc[-1] - held.iloc[-1]) * 100:.2f} points" in page.text
    assert all(text in page.text for text in ("the gap could be luck", "level with hold", "no test is possible yet"))
    assert found.verdicts[0].evidence in Page(client.get("/account?account=main").text).text

    fills, equity = (
        pd.read_csv(io.BytesIO(client.get(f"/{name}.csv?account=main").data)) for name in ("fills", "equity")
    )
    assert list(fills["shares"]) == list(found.first_result.fills["shares"])
    assert list(equity["equity"]) == list(found.first_result.equity)
    listed = Page(client.get("/account?account=main").text).tables["fills-of-main.csv"]
    result = found.first_result
    assert sorted(listed["reason"]) == sorted(result.reasons(result.entries[result.entries["kind"] == Kind.FILL]))
    assert "fell 2% from its high" in set(listed["reason"])
    assert "A backtest has the same" in settled(client, "/audit?account=main")

    chart = Page(client.get("/symbol?account=main&symbol=s0").text).charts["Price of S0"]
    splits = bars.traded.split[:, 0].cumprod()
    assert splits[-1] != 1
    assert chart["S0"]["close"] == pytest.approx(list(bars.traded.close[:, 0] * splits / splits[-1]))
    levels = np.array(chart["sell at"]["y"], float) / chart["S0"]["close"]
    assert np.nanmin(levels) == pytest.approx(0.98) and np.nanmax(levels) < 1


def test_a_correction_is_listed_and_drawn(world):
    world.values[2, 0, :4] = 112
    world.evening(3)
    client = app_of(world).test_client()
    (row,) = Page(settled(client, "/account?account=main")).tables["corrections-of-main.csv"].to_dict("records")
    assert (row["equity was"], row["equity became"]) == (10_000, 10_100)
    page = Page(client.get(f"/symbol?account=main&symbol=A&day={world.label(2)}").text)
    assert page.charts["Price of A"]["A"]["close"] == [100, 100, 112, 121]
    assert "Corrected to" in page.text


def test_commands_need_the_secret_and_are_recorded_once(world):
    client, asked = app_of(world).test_client(), {"word": "flatten", "account": "main", "symbol": "A"}
    form = asked | {"seen": re.search('name="seen" value="(.*?)"', client.get(f"/command?{urlencode(asked)}").text)[1]}
    for wrong in {}, {"secret": ""}, {"secret": "é" * 20}:
        assert client.post("/command", data=form | wrong).status_code == 403
    assert commands(world) == []
    assert [client.post("/command", data=form | {"secret": SECRET}).status_code for _ in range(2)] == [200, 400]
    assert commands(world) == [("main", "flatten", "A")]
    world.wake()
    world.evening(3)
    assert world.holdings() == {"B": 100}
    assert "Resume A" in client.get("/symbol?account=main&symbol=A").text


def test_the_yardstick_gets_the_same_deposits_and_withdrawals(tmp_path):
    world = World(tmp_path, lively(3, 12), HOLD)
    client = app_of(world).test_client()
    for rows, amount in (range(3), 30_000), (range(3, 7), -20_000):
        world.live(rows)
        client.post("/command", data={"word": "deposit", "account": "main", "amount": amount, "secret": SECRET})
    world.live(range(7, 12))
    page = Page(settled(client, "/account?account=main"))
    lines = page.charts["Equity of main"]
    assert len(page.tables["deposits-of-main.csv"]) == 2
    ours, theirs = lines["main"]["y"], lines["hold (yardstick)"]["y"]
    assert ours[:7] == theirs[:7]
    assert ours[7:] == pytest.approx(theirs[7:], rel=0.005)  # the two may sell for a withdrawal a bar apart


def test_a_deposit_is_no_gain(world):
    client = app_of(world).test_client()
    client.post("/command", data={"word": "deposit", "account": "main", "amount": "2500", "secret": SECRET})
    world.live(range(3, 5))
    page = Page(settled(client, "/account?account=main"))
    assert list(page.tables["deposits-of-main.csv"]["amount"]) == [2500]
    assert all(text in words(page) for text in ("13,050.00", "+550.00", "+5.50% level with hold"))


@pytest.mark.parametrize(
    "form",
    [
        {"word": "stop"},
        {"word": "pause", "account": "nobody"},
        {"word": "pause", "symbol": "A"},
        {"word": "flatten", "symbol": "Z"},
        *({"word": "deposit", "account": "main", "amount": amount} for amount in ("", "lots", "nan", "inf", "0")),
    ],
)
def test_a_mistaken_command_records_nothing(world, form):
    assert app_of(world).test_client().post("/command", data=form | {"secret": SECRET}).status_code in (400, 404)
    assert commands(world) == []


@pytest.mark.parametrize(
    "address",
    ["/account", "/account?account=x", "/symbol?account=main&symbol=Z", "/symbol?account=main&symbol=A&day=soon"],
)
def test_a_mistaken_address_gets_a_page_that_says_so(world, address):
    answer = app_of(world).test_client().get(address)
    assert answer.status_code in (400, 404) and "urgent" in answer.text


def test_an_address_without_an_account_says_how_to_name_one(world):
    answer = app_of(world).test_client().get("/audit")
    assert answer.status_code == 400 and "?account=NAME" in answer.text and "main" in answer.text


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "127.0.0.1:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "other.example"}, 400),
        ({"Host": "localhost.other.example"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost"}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_unknown_hosts_and_other_sites_are_refused(world, headers, code):
    client = app_of(world).test_client()
    assert client.get("/api/status", headers=headers).status_code == code
    assert client.post("/command", headers=headers, data={"word": "pause", "secret": SECRET}).status_code == code
    assert len(commands(world)) == (code == 200)


@pytest.mark.parametrize("access", [{"host": "0.0.0.0"}, {"names": ["bot.example"]}])
def test_beyond_loopback_reading_needs_the_secret_too(world, access):
    app = app_of(world, **access)  # a test client opens no socket
    client = app.test_client()
    for rule in app.url_map.iter_rules():
        if "GET" in rule.methods and not rule.rule.startswith("/static"):
            assert client.get(f"{rule.rule}?account=main&symbol=A&word=pause").status_code == 401
    assert client.get("/api/status", headers={"Authorization": f"Bearer {SECRET}"}).status_code == 200
    assert client.post("/login", data={"secret": "wrong"}).status_code == 403
    assert client.get("/").status_code == 401
    for asked, given in ("/account?account=main",) * 2, ("//other.example", "/"):
        assert client.post("/login", data={"secret": SECRET, "next": asked}).location == given
    assert client.get("/api/status").status_code == 200
    assert client.post("/command", data={"word": "pause"}).status_code == 403


def test_names_stay_text_and_keys_stay_hidden(tmp_path, monkeypatch):
    name, symbol = "<u>a/../b</u>&c", "=1+<b>"
    world = World(tmp_path, worked(**{symbol: [100, 101, 102]}), HOLD.replace("main", f'"{name}"'))
    world.live(range(3))
    (symbol,) = world.holdings()
    key = KEYS["APCA_API_SECRET_KEY"]
    monkeypatch.setenv("APCA_API_SECRET_KEY", key)
    with Journal.amending(world.log) as journal:
        journal.outbox.save_health(journal.outbox.health()._replace(problems={"feed": f"<img> refused {key}"}))
    client, query = app_of(world).test_client(), urlencode({"account": name, "symbol": symbol, "word": "flatten"})
    for address in "/", "/account", "/symbol", "/audit", "/command":
        text = settled(client, f"{address}?{query}") if address == "/audit" else client.get(f"{address}?{query}").text
        assert name in Page(text).text and not Page(text).tags & {"u", "b", "img"} and key not in text
    assert key not in client.get("/api/status").text
    assert f",'{symbol}," in client.get(f"/fills.csv?{query}").text


def test_the_secret_is_made_once_and_kept_private(tmp_path, monkeypatch):
    secret, place = find_secret(tmp_path / "sinnbot.db")
    assert find_secret(tmp_path / "sinnbot.db") == (secret, place)
    assert find_secret(tmp_path / "other.db")[0] != secret
    assert stat.S_IMODE((tmp_path / "sinnbot.secret").stat().st_mode) == 0o600
    monkeypatch.setenv("SINNBOT_DASHBOARD_SECRET", "short")
    with pytest.raises(InputError, match="too short"):
        find_secret(tmp_path / "sinnbot.db")


def test_the_command_serves_on_loopback_until_stopped(world, pytestconfig):
    start = [sys.executable, "-c", "from bot.cli import main; main()", "paper", "serve", "--config", world.config_file]
    with subprocess.Popen([*start, "--port", "0"], cwd=pytestconfig.rootpath, stderr=subprocess.PIPE, text=True) as ran:
        try:
            address, port = re.search(r"(http://127.0.0.1:(\d+)/)", ran.stderr.readline()).groups()
            assert "sinnbot.secret" in ran.stderr.readline()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b'"equity": 10000.0' in direct.open(f"{address}api/status").read()
            assert "Cannot listen" in sinnbot(*start[3:], "--port", port).err
        finally:
            ran.terminate()
    assert ran.returncode == 0


def test_intraday_times_are_on_the_exchanges_clock(tmp_path, monkeypatch):
    exchange = Exchange("AB", "2024-11-25", "2024-11-27")
    with FakeMarketData(exchange, monkeypatch) as market_data:
        world = TradingDay(tmp_path, exchange, market_data, "alpaca-iex", 15, HOLD, None)
        world.run("2024-11-26 10:00", "2024-11-26 11:05")
    client = app_of(world).test_client()
    line = Page(settled(client, "/account?account=main")).charts["Equity of main"]["main"]
    assert line["x"][-1] == "2024-11-26 10:45:00"
    page = Page(client.get("/symbol?account=main&symbol=A&day=2024-11-26 10:30:00").text)
    assert page.charts["Price of A"]["A"]["x"][-1] == "2024-11-26 10:45:00"
    assert "After the close of 2024-11-26 10:30 America/New_York" in words(page)


def test_a_symbol_without_bars_has_a_page(tmp_path):
    """As in a replay that ends before the symbol was listed."""
    log, bars = tmp_path / "replay.db", bars_of(A=[100, 101, 102, 103], B=[np.nan] * 3 + [50])
    for symbol in bars.symbols:
        bars[symbol].dropna(subset="close").to_csv(tmp_path / f"{symbol}.csv")
    assert sinnbot("paper", "replay", "hold", tmp_path, "--end", bars.label(2), "--db", log).code == 0
    client = create_app(log, Access(SECRET), Clock()).test_client()
    (account,) = client.get("/api/status").json["accounts"]
    assert client.get("/symbol", query_string={"account": account, "symbol": "B"}).status_code == 200
    assert (
        "This is a replay" in client.get("/").text and "This is a replay" in sinnbot("paper", "status", "--db", log).out
    )


def test_an_account_that_only_earns_interest_gets_no_verdict(tmp_path):
    (tmp_path / "mine.py").write_text("def idle(bars):\n    return bars.close * 0\n")
    accounts = '[accounts.idle]\nstrategy = "mine.py:idle"\n[accounts.main]\nstrategy = "rise-fall"\n'
    world = World(tmp_path, lively(0, 75), f"live = true\ninterest = 0.05\n{accounts}")
    with world.daemon():
        world.live(range(0, 75, 8))
    client = app_of(world).test_client()
    assert "idle stayed in cash" in settled(client, "/account?account=idle")
    assert "over the risk-free rate (5%)" in settled(client, "/account?account=main")
