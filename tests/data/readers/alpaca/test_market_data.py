import contextlib
import json

import pandas as pd
import pytest
from jsonschema import Draft4Validator

import data
from data import InputError
from tests.commands import sinnbot
from tests.data.readers.alpaca.fake_market_data import DROP, KEYS, FakeMarketData, action, dividend, rename, split
from tests.data.readers.vendors.exchange import Exchange, assert_same, new_york

EVENTS = {"splits": {("A", "2024-11-12"): 4, ("B", "2024-11-20"): 0.1}, "dividends": {("A", "2024-11-18"): 0.2}}


@pytest.fixture
def serve(monkeypatch):
    with contextlib.ExitStack() as stack:

        def serving(symbols="AB", first="2024-10-28", last="2024-12-06", **more):
            return stack.enter_context(FakeMarketData(Exchange(symbols, first, last, **more), monkeypatch))

        yield serving


def fetch(alpaca, time, *symbols, feed="alpaca", **options):
    loaded = data.load_histories(*symbols or "AB", **alpaca.at(time, feed), **options)
    assert not loaded.failures
    return loaded.histories


def messages(history):
    return " ".join(each.message for each in history.findings)


@pytest.mark.parametrize("minutes", [None, 5, 15, 20, 60])
def test_bars_fetched_bit_by_bit_are_those_that_traded(serve, minutes):
    alpaca = serve(**EVENTS)
    alpaca.page_size = 700
    interval = minutes and f"{minutes}m"
    for time in "2024-11-01 11:07", "2024-11-04 09:52", "2024-11-12 10:51", "2024-11-19 20:00", "2024-11-30 12:00":
        histories = fetch(alpaca, time, interval=interval)
    for symbol in "AB":
        assert_same(histories[symbol], alpaca.exchange.truth(symbol, minutes, until="2024-11-30"))
        assert not histories[symbol].findings
        assert_same(
            data.stored(symbol, feed="alpaca", interval=interval),
            alpaca.exchange.truth(symbol, minutes, None, "2024-11-30"),
        )


@pytest.mark.parametrize(
    ("feed", "interval", "time", "last"),
    [
        ("alpaca", "1d", "2024-11-05 16:29", "2024-11-04"),
        ("alpaca", "1d", "2024-11-05 16:30", "2024-11-05"),
        ("alpaca-iex", "1d", "2024-11-05 16:15", "2024-11-05"),
        ("alpaca", "5m", "2024-11-05 10:20:30", "2024-11-05 09:55 America/New_York"),
        ("alpaca", "5m", "2024-11-05 10:20:40", "2024-11-05 10:00 America/New_York"),
        ("alpaca", "5m", "2024-11-05 09:45", "2024-11-04 15:55 America/New_York"),
        ("alpaca-iex", "5m", "2024-11-05 10:05:40", "2024-11-05 10:00 America/New_York"),
        ("alpaca-iex", "1h", "2024-11-29 13:01", "2024-11-29 12:30 America/New_York"),
    ],
)
def test_only_finished_bars_are_taken(serve, feed, interval, time, last):
    alpaca = serve()
    assert data.load("A", interval=interval, **alpaca.at(time, feed)).label(-1) == last


def test_real_time_prices_of_all_exchanges_need_a_paid_plan(serve):
    alpaca = serve()
    with pytest.raises(InputError, match=r"subscription.*--feed alpaca-iex"):
        data.load("A", interval="5m", **alpaca.at("2024-11-05 10:06", "alpaca-realtime"))
    alpaca.is_paid = True
    assert data.load("A", interval="5m", **alpaca.at("2024-11-05 10:06", "alpaca-realtime")).local_times[-1].minute == 0


def test_an_evening_for_500_symbols_takes_two_requests_and_a_second_use_none(serve):
    symbols = [f"S{n}" for n in range(500)]
    alpaca = serve(symbols, "2024-11-01", "2024-11-20", step=30)
    alpaca.exchange.regular = lambda frame: frame.iloc[2::17]  # a quicker stand-in for a day's bar
    fetch(alpaca, "2024-11-19 17:00", *symbols)
    alpaca.calls.clear()
    for _ in range(2):
        assert {len(each) for each in fetch(alpaca, "2024-11-20 17:00", *symbols).values()} == {14}
    assert len(alpaca.calls) == 2


def test_a_dead_symbol_does_not_drag_the_others_back(serve):
    alpaca = serve()
    alpaca.exchange.trades["B"] = alpaca.exchange.trades["B"].loc[:"2024-10-29"]
    fetch(alpaca, "2024-12-05 12:00", interval="5m")
    alpaca.calls.clear()
    fetch(alpaca, "2024-12-05 12:05", interval="5m")
    starts = {query["symbols"]: query["start"][:10] for path, query in alpaca.calls if path.endswith("bars")}
    assert starts == {"A": "2024-12-05", "B": "2024-10-29"}


def test_a_dividend_that_is_listed_late_or_moved_lands_once_on_its_own_bar(serve):
    alpaca = serve(dividends={("A", "2024-11-06"): 0.5})
    listed, alpaca.actions = alpaca.actions, []
    fetch(alpaca, "2024-11-07 12:00", interval="5m")
    alpaca.actions = [dividend("A", "2024-11-05", 0.5)]
    assert "Alpaca revised A: the dividend" in messages(fetch(alpaca, "2024-11-08 12:00", interval="5m")["A"])
    alpaca.actions = listed
    assert_same(
        fetch(alpaca, "2024-11-15 20:00", interval="5m")["A"], alpaca.exchange.truth("A", 5, None, "2024-11-16")
    )
    known = data.stored("A", new_york("2024-11-07 13:00"), feed="alpaca", interval="5m")
    assert not known.column("dividend").any()


def test_a_changed_bar_is_taken_unless_only_a_few_late_trades_add_to_its_volume(serve):
    alpaca = serve("A")
    first = fetch(alpaca, "2024-11-05 12:00", "A", interval="5m")["A"][-3:]
    trades, times = alpaca.exchange.trades["A"], pd.DatetimeIndex(first.times, tz="UTC")
    trades.loc[times, "volume"] += [1000, 1_000_000, 1000]
    trades.loc[times[2], "high"] += 0.01
    history = fetch(alpaca, "2024-11-05 12:05", "A", interval="5m")["A"]
    assert (history.column("volume")[-4:-1] - first.column("volume")).tolist() == [0, 1_000_000, 1000]
    assert "the high of 2024-11-05T16:35:00 changed" in messages(history)


def test_a_rename_is_followed_from_the_old_name_and_from_the_new(serve):
    alpaca = serve("A", splits={("A", "2024-11-05"): 2, ("A", "2024-11-20"): 3})
    alpaca.actions = [
        split("A", "2024-11-05", 2),
        dividend("NEW", "2024-11-04", 1.0, cusip="of the company that had the name before"),
        rename("2024-11-13", "A", "NEW"),
        split("NEW", "2024-11-20", 3),
    ]
    fetch(alpaca, "2024-11-08 17:00", "A")
    assert "now trades as NEW" in messages(fetch(alpaca, "2024-11-14 17:00", "A")["A"])
    for history in fetch(alpaca, "2024-12-06 17:00", "A", "NEW").values():
        assert_same(history, alpaca.exchange.truth("A"))


def test_stock_dividends_spin_offs_and_mergers(serve):
    alpaca = serve()
    spun = {"source_symbol": "A", "source_rate": 50, "new_symbol": "B", "new_rate": 1, "ex_date": "2024-11-07"}
    alpaca.actions = [
        ("stock_dividends", action("2024-11-05", symbol="A", cusip="C", ex_date="2024-11-05", rate=0.05)),
        ("spin_offs", action("2024-11-07", source_cusip="C", new_cusip="D", **spun)),
        ("cash_mergers", action("2024-11-08", acquiree_symbol="A", effective_date="2024-11-08", rate=5)),
    ]
    histories = fetch(alpaca, "2024-11-08 17:00")
    parent = histories["A"]
    assert parent.column("split").tolist() == [1] * 6 + [1.05] + [1] * 3
    assert parent.column("dividend")[8] == pytest.approx(histories["B"].column("open")[8] / 50)
    assert "B is spun off" in messages(parent) and "cash merger" in messages(parent)
    assert (histories["B"].growth == 1).all()


def test_symbols_that_alpaca_lacks_do_not_lose_the_rest(serve):
    alpaca = serve(["BRK.B"])
    loaded = data.load_histories("BRK-B", "^GSPC", "NONE", **alpaca.at("2024-11-08 17:00"))
    assert list(loaded.histories) == ["BRK-B"]
    assert "US stock" in str(loaded.failures["^GSPC"]) and "no bars" in str(loaded.failures["NONE"])


@pytest.mark.parametrize("limit", [200, 50])
def test_calls_are_paced_and_a_rate_limit_is_waited_out(serve, limit):
    alpaca = serve("A", last="2024-10-30")
    alpaca.page_size, alpaca.limit = 1, limit
    assert_same(fetch(alpaca, "2024-10-30 20:00", "A", interval="5m")["A"], alpaca.exchange.truth("A", 5))
    assert len(alpaca.calls) > 200 and bool(alpaca.refused) == (limit < 200)


@pytest.mark.parametrize("path", ["bars", "actions"])
@pytest.mark.parametrize(
    "fault",
    [
        DROP,
        (500, "<html>"),
        (429, {"message": "too many requests."}),
        (200, {"next_page_token": None}),
        (200, {"bars": {"A": [{"t": "soon"}]}, "corporate_actions": {"cash_dividends": [7]}, "next_page_token": None}),
        (200, {"bars": {}, "corporate_actions": {}, "next_page_token": "again"}),
        (403, {"message": f"{KEYS['APCA_API_SECRET_KEY']} is forbidden"}),
    ],
)
def test_a_failure_leaves_the_stored_bars_in_use_and_whole(serve, path, fault):
    alpaca = serve(**EVENTS)
    fetch(alpaca, "2024-11-11 17:00")
    alpaca.meddle = lambda asked, query: asked.endswith(path) and fault
    stale = fetch(alpaca, "2024-11-12 17:00")["A"]
    assert "Using the stored bars" in messages(stale) and "a-test-secret" not in messages(stale)
    assert_same(stale, alpaca.exchange.truth("A", until="2024-11-12"))
    alpaca.meddle = lambda *_: None
    assert_same(fetch(alpaca, "2024-11-12 17:30")["A"], alpaca.exchange.truth("A", until="2024-11-13"))


def test_the_keys_go_nowhere_else(serve, monkeypatch):
    alpaca, other = serve(), serve()
    monkeypatch.setenv("APCA_API_DATA_URL", alpaca.url)
    alpaca.meddle = lambda path, query: (302, {}, ("Location", f"{other.url}{path}"))
    with pytest.raises(InputError, match="302"):
        data.load("A", **alpaca.at("2024-11-08 17:00"))
    monkeypatch.setenv("APCA_API_DATA_URL", other.url.replace("http://", "http://user@"))
    with pytest.raises(InputError, match="APCA_API_DATA_URL must be"):
        data.load("A", **alpaca.at("2024-11-08 17:00"))
    assert not other.calls
    monkeypatch.setenv("APCA_API_DATA_URL", alpaca.url)
    monkeypatch.delenv("APCA_API_KEY_ID")
    with pytest.raises(InputError, match="environment variable APCA_API_KEY_ID"):
        data.load("A", **alpaca.at("2024-11-08 17:00"))


def test_the_commands_take_a_feed_and_an_interval(serve):
    alpaca = serve(last="2024-11-01")
    alpaca.at("2199-01-01")  # the commands follow the real clock
    fetched = sinnbot("data", "fetch", "A", "--feed", "alpaca", "--interval", "30m", "--full", "--json").json
    assert (fetched["symbols"]["A"]["bars"], fetched["symbols"]["A"]["zone"]) == (5 * 13, "America/New_York")
    ran = sinnbot("backtest", "hold", "A", "--feed", "alpaca", "--interval", "30m", "--json")
    assert ran.json["end"] == "2024-11-01T19:30:00"
    assert "1 to 60 minutes" in sinnbot("data", "fetch", "A", "--feed", "alpaca", "--interval", "90m").err
    assert "Did you mean 'alpaca'" in sinnbot("data", "fetch", "A", "--feed", "alpacca").err


def test_requests_and_the_fakes_replies_follow_alpacas_specification(serve, shared):
    def with_nulls(schema):
        return schema | {"type": [schema["type"], "null"]} if schema.get("nullable") is True else schema

    spec = json.loads((shared / "wire/alpaca-data/alpaca-market-data-openapi.json").read_text(), object_hook=with_nulls)

    def check(schema, value):
        Draft4Validator(schema | {"components": spec["components"]}).validate(value)

    alpaca = serve(**EVENTS)
    alpaca.actions.append(rename("2024-11-25", "B", "NEW"))
    alpaca.page_size = 1000
    for time in "2024-11-22 17:00", "2024-11-26 17:00":
        fetch(alpaca, time)
        fetch(alpaca, time, feed="alpaca-iex", interval="60m")
        fetch(alpaca, time, interval="5m")
    kinds = set()
    for path, query, status, reply in alpaca.exchanges:
        operation = spec["paths"][path]["get"]
        listed = [
            spec["components"]["parameters"][each["$ref"].split("/")[-1]] if "$ref" in each else each
            for each in operation["parameters"]
        ]
        parameters = {each["name"]: each for each in listed}
        assert {name for name, each in parameters.items() if each.get("required")} <= query.keys()
        for name, value in query.items():
            check(parameters[name]["schema"], int(value) if name == "limit" else value)
        check(operation["responses"][str(status)]["content"]["application/json"]["schema"], reply)
        kinds |= {*reply.get("corporate_actions", ()), *query}
    assert kinds >= {"forward_splits", "reverse_splits", "cash_dividends", "name_changes", "page_token"}


def test_recorded_replies_are_understood(serve, shared):
    alpaca, folder = (
        serve(["SRE", "MNTS", "FCF", "MSBC"], "2023-05-01", "2023-08-31", step=30),
        shared / "wire/alpaca-data",
    )
    recorded = json.loads((folder / "corporate_actions.json").read_text()) | {"next_page_token": None}
    alpaca.meddle = lambda path, query: "actions" in path and (200, recorded)
    alpaca.at("2023-08-31 17:00")
    fetch(alpaca, "2023-08-31 17:00", "SRE", "MNTS", "FCF", "MSBC")
    splits = [data.stored(symbol, feed="alpaca").column("split").prod() for symbol in ("SRE", "MNTS", "MSBC")]
    assert splits == [2, 0.02, 1.05] and data.stored("FCF", feed="alpaca").column("dividend").sum() == 0.125

    bars = json.loads((folder / "bars_daily_AAPL.json").read_text()) | {"next_page_token": None}
    alpaca.meddle = lambda path, query: "bars" in path and (200, bars)
    apple = data.load("AAPL", **alpaca.at("2022-02-02 17:00"))
    assert (apple.label(0), apple.close[:, 0].tolist()) == ("2022-02-01", [174.61, 175.84])


@pytest.mark.parametrize(("complaint", "most_calls"), [("invalid symbol: {}", 4), ("invalid symbol", 30)])
def test_a_symbol_that_alpaca_refuses_does_not_lose_the_rest(serve, complaint, most_calls):
    alpaca = serve("ABCDEFG", last="2024-11-13", step=30, splits=EVENTS["splits"])
    alpaca.invalid, alpaca.complaint = {"C", "G"}, complaint
    histories, failures = data.load_histories(*"ABCDEFG", **alpaca.at("2024-11-13 17:00"))
    assert list(histories) == [*"ABDEF"] and list(failures) == [*"CG"] and "invalid symbol" in str(failures["C"])
    assert_same(histories["A"], alpaca.exchange.truth("A"))
    assert len(alpaca.calls) <= most_calls


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("actions", (400, {"message": "invalid symbol: A"})),
        ("bars", (400, {"message": "invalid symbol: A"})),
        ("actions", ("forward_splits", {"symbol": "A", "new_rate": 4, "old_rate": 1, "ex_date": "soon"})),
        ("actions", ("name_changes", {"old_symbol": "A", "new_symbol": None})),
        ("bars", {"t": "2024-11-12T05:00:00Z", "v": 5, "n": 1}),
    ],
)
def test_a_fault_in_one_symbols_data_leaves_its_stored_bars_in_use_and_the_others_fresh(serve, path, fault):
    alpaca = serve(**EVENTS)
    fetch(alpaca, "2024-11-11 17:00")
    if isinstance(fault, dict):
        of_symbol = alpaca._of_symbol
        alpaca._of_symbol = lambda name, *span: [fault] if name == "A" else of_symbol(name, *span)
    elif fault[0] == 400:
        alpaca.meddle = lambda asked, query: asked.endswith(path) and "A" in query["symbols"] and fault
    else:
        alpaca.actions = [(fault[0], action("2024-11-12", **fault[1]))]
    histories = fetch(alpaca, "2024-11-12 17:00")
    assert "Using the stored bars" in messages(histories["A"])
    assert_same(histories["A"], alpaca.exchange.truth("A", until="2024-11-12"))
    assert_same(histories["B"], alpaca.exchange.truth("B", until="2024-11-13"))


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("forward_splits", {"new_rate": 2, "old_rate": 0}),
        ("reverse_splits", {"new_rate": 0, "old_rate": 10}),
        ("forward_splits", {"new_rate": 2}),
        ("cash_dividends", {"rate": None}),
        ("cash_dividends", {"rate": -1}),
        ("stock_dividends", {"rate": "much"}),
        ("spin_offs", {"new_symbol": "A", "new_rate": 1, "source_rate": 0}),
        ("spin_offs", {"new_symbol": "123ESC019", "new_rate": 1, "source_rate": 1}),
    ],
)
def test_an_action_with_impossible_terms_is_named_and_stops_nothing(serve, kind, fields):
    alpaca = serve(last="2024-11-13", step=30, splits=EVENTS["splits"])
    alpaca.actions.append((kind, action("2024-11-05", symbol="B", ex_date="2024-11-05", **fields)))
    histories = fetch(alpaca, "2024-11-13 17:00")
    for symbol in "AB":
        assert_same(histories[symbol], alpaca.exchange.truth(symbol))
    assert "Alpaca B, 2024-11-05" in messages(histories["B"]) and not histories["A"].findings


@pytest.mark.parametrize("minutes", [None, 30])
@pytest.mark.parametrize(("rate", "ratio"), [(0.05, 1.05), (1.05, 1.05), (1.05, 2.05), (1, 2), (2, 2), (2, 3)])
def test_a_stock_dividends_rate_is_the_new_shares_or_the_whole_factor_as_the_price_shows(serve, rate, ratio, minutes):
    alpaca = serve("A", last="2024-11-06", step=30, splits={("A", "2024-11-05"): ratio})
    alpaca.actions = [("stock_dividends", action("2024-11-05", symbol="A", ex_date="2024-11-05", rate=rate))]
    for time in "2024-11-04 17:00", "2024-11-05 17:00", "2024-11-06 17:00":
        history = fetch(alpaca, time, "A", interval=minutes and f"{minutes}m")["A"]
    assert_same(history, alpaca.exchange.truth("A", minutes))
    assert not history.findings


def test_a_stock_dividend_on_the_day_of_a_split(serve):
    alpaca = serve("A", last="2024-11-06", step=30, splits={("A", "2024-11-05"): 2 * 1.04})
    paid = "stock_dividends", action("2024-11-05", symbol="A", ex_date="2024-11-05", rate=1.04)
    alpaca.actions = [paid, split("A", "2024-11-05", 2)]
    assert_same(fetch(alpaca, "2024-11-06 17:00", "A")["A"], alpaca.exchange.truth("A"))


def test_an_action_that_is_listed_twice_counts_once_but_a_special_dividend_counts_too(serve):
    alpaca = serve(step=30, **EVENTS)
    alpaca.actions += [(kind, each | {"id": "again", "process_date": "2024-12-02"}) for kind, each in alpaca.actions]
    alpaca.actions = [(kind, each | {"id": str(n)}) for n, (kind, each) in enumerate(alpaca.actions)]
    alpaca.actions.append(("stock_dividends", action("2024-11-12", symbol="A", ex_date="2024-11-12", rate=3)))
    for symbol, history in fetch(alpaca, "2024-12-06 17:00").items():
        assert_same(history, alpaca.exchange.truth(symbol))
    kind, regular = dividend("A", "2024-11-18", 0.2)
    alpaca.actions += [(kind, regular | {"id": "special", "special": True}), dividend("A", "2024-11-18", 0.3)]
    assert fetch(alpaca, "2024-12-06 17:00", full=True)["A"].column("dividend").sum() == pytest.approx(0.7)


@pytest.mark.parametrize("minutes", [None, 60])
def test_a_flat_bar_without_trades_is_no_bar_and_its_dividend_waits_for_one(serve, minutes):
    alpaca = serve("A", last="2024-11-07", step=30, dividends={("A", "2024-11-05"): 0.5})
    trades = alpaca.exchange.trades["A"]
    is_idle = (trades.index >= new_york("2024-11-05")) & (trades.index < new_york("2024-11-06 10:00"))
    trades.loc[is_idle] = [trades["close"][:"2024-11-04"].iloc[-1]] * 4 + [0]
    if not minutes:  # Alpaca itself leaves the idle half hour out of the next day's bar.
        alpaca.exchange.trades["A"] = trades[~is_idle | (trades.index < new_york("2024-11-06"))]
    history = fetch(alpaca, "2024-11-07 17:00", "A", interval=minutes and f"{minutes}m")["A"]
    alpaca.exchange.trades["A"] = trades[~is_idle]
    assert_same(history, alpaca.exchange.truth("A", minutes))
