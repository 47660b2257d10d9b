"""Time backtests and sweeps beside raptorbt, vectorbt and backtesting.py, in the same run.

    python benchmarks/backtests.py [--only W3] [--ours] [--real FILE]

Seeded random walks, long only, whole shares, next-open fills, 5 bp fee. Warm, in process, with signals and
summary statistics included. Each bar opens at the last close, so that engines which size at the open must
reach our final equity; the table shows how far off each one is. Prints Markdown.
"""

import argparse
import functools
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
import warnings

os.environ.update(RAPTORBT_NO_VERSION_CHECK="1", RAPTORBT_CRASH_REPORTING="0", TQDM_DISABLE="1")
if "MALLOC_MMAP_THRESHOLD_" not in os.environ:  # the peers gain most from this; it is read at start-up
    os.environ.update(MALLOC_MMAP_THRESHOLD_="1000000000", MALLOC_TRIM_THRESHOLD_="4000000000")
    os.execv(sys.executable, [sys.executable, *sys.argv])
os.environ.setdefault("SINNBOT_HOME", f"{tempfile.gettempdir()}/sinnbot-benchmarks")

import numba
import numpy as np
import pandas as pd

import bot
import data
from strategies import above, sma

FEE, CASH = 0.0005, 1e9  # a million bars of fees nearly empty even this
RULES = {"whole_shares": True, "fee_bps": 5, "slippage_bps": 0, "cash": CASH}
TURNS, TURN_SECONDS, SLOW = 5, 0.4, 4.0  # what takes SLOW seconds is timed only once
CROSSINGS = {"fast": range(2, 102), "slow": range(102, 202)}
BUFFERS = {"rise": np.linspace(0.002, 0.2, 100), "fall": np.linspace(0.002, 0.2, 100)}


def walk(rows, seed, events=False):
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.normal(0, 0.01 if rows < 100_000 else 0.0005, rows)))
    open_ = np.r_[100, close[:-1]]
    prices = {"open": open_, "high": np.maximum(open_, close) * 1.002, "low": np.minimum(open_, close) * 0.998}
    times = (
        pd.bdate_range("2000-01-03", periods=rows)
        if rows < 100_000
        else pd.date_range("2000", periods=rows, freq="min")
    )
    frame = pd.DataFrame(prices | {"close": close, "volume": 1e15}, times)
    if events:
        frame["split"] = np.where(np.arange(rows) % 2000 == 1999, 2.0, 1.0)
        frame.iloc[:, :4] = frame.iloc[:, :4].div(frame["split"].cumprod(), axis=0)
        frame["dividend"] = np.where(np.arange(rows) % 63 == 62, frame["close"] * 0.005, 0.0)
    return frame


def best_times(works):
    """By name, the quickest of each one's warm runs, and its answer. They take turns, so all meet the same machine."""
    answers, best = {name: as_array(work()) for name, work in works.items()}, {}
    for _ in range(TURNS):
        for name, work in works.items():
            end = time.perf_counter() + TURN_SECONDS
            while best.get(name, 0) < SLOW and (began := time.perf_counter()) < end:
                work()
                best[name] = min(best.get(name, np.inf), time.perf_counter() - began)
    return best, answers


def as_array(answer):
    if isinstance(answer, pd.DataFrame):  # a sweep's table, which is to be compared in the grid's order
        answer = answer.sort_values(list(answer.columns[:2]))["final_equity"]
    return np.atleast_1d(answer)


def mine(bars, fast: int = 10, slow: int = 30):
    """The crossover as a user would write it."""
    return above(sma(bars.close, fast), sma(bars.close, slow)) / len(bars.symbols)


def ours(frames, strategy="crossover", grid=None, full=False, **rules):
    bars, rules = data.Bars.from_frames(frames), RULES | rules
    if grid:
        return lambda: bot.sweep(strategy, bars, grid=grid, **rules).table
    if full:
        return lambda: bot.backtest(strategy, bars, **rules).statistics["final_equity"]
    return lambda: bot.backtest(strategy, bars, **rules).summary.final_equity


@numba.njit
def follow(close, rise, fall):
    """Rise-fall for the peers: whether to be in after each close."""
    wanted, inside, mark = np.empty(len(close), np.bool_), False, close[0]
    for i, price in enumerate(close):
        mark = max(mark, price) if inside else min(mark, price)
        if price <= mark * (1 - fall) if inside else price >= mark * (1 + rise):
            inside, mark = not inside, price
        wanted[i] = inside
    return wanted


def signals(close, grid, average):
    """For each candidate, whether to be in after each close. Averages are computed once."""
    if grid is BUFFERS:
        return (follow(close, *pair) for pair in itertools.product(*grid.values()))
    average = functools.cache(functools.partial(average, close))
    return (average(fast) > average(slow) for fast, slow in itertools.product(*(grid or {0: [10], 1: [30]}).values()))


def chunks(items, size):
    while chunk := list(itertools.islice(items, size)):
        yield chunk


def raptor(frames, grid=None):
    import raptorbt

    config = raptorbt.BacktestConfig(initial_capital=CASH, fees=FEE, slippage=0.0, fill_timing="next_bar_open")
    lots = raptorbt.InstrumentConfig(lot_size=1.0)
    frame = frames["A"]
    columns = [frame.index.as_unit("ns").asi8, *(frame[name].to_numpy(copy=True) for name in frame)]

    def work():
        wanted = signals(columns[4], grid, raptorbt.sma)
        if not grid:
            inside = next(wanted)
            return raptorbt.run_single_backtest(
                *columns, inside, ~inside, config=config, instrument_config=lots
            ).metrics.end_value
        items = (
            raptorbt.BatchSingleItem(str(i), inside, ~inside, instrument_config=lots) for i, inside in enumerate(wanted)
        )
        return [
            result.metrics.end_value
            for chunk in chunks(items, 200)
            for _, result in raptorbt.batch_single_backtest(*columns, chunk, config)
        ]

    return work


def _vector_portfolio(close, open_, inside, **options):
    import vectorbt

    inside = np.vstack([np.zeros((1, inside.shape[1]), bool), inside[:-1]])
    portfolio = vectorbt.Portfolio.from_signals(
        close, inside, ~inside, price=open_, fees=FEE, init_cash=CASH, size_granularity=1, freq="1D", **options
    )
    portfolio.sharpe_ratio(), portfolio.max_drawdown()
    return np.atleast_1d(portfolio.final_value())


def _vector_average(close, window):
    import vectorbt

    return vectorbt.generic.nb.rolling_mean_nb(close.reshape(len(close), -1), window).reshape(close.shape)


def _vector_part(close, open_, grid, rises, part):
    half = {
        name: values[part * 50 : part * 50 + 50] if i == 0 else values for i, (name, values) in enumerate(grid.items())
    }
    wanted = (
        (follow(close, *pair) for pair in itertools.product(*half.values()))
        if rises
        else signals(close, half, _vector_average)
    )
    return np.concatenate(
        [_vector_portfolio(close[:, None], open_[:, None], np.stack(chunk, 1)) for chunk in chunks(wanted, 100)]
    )


def vector(frames, grid=None):
    import vectorbt

    vectorbt.settings.caching["enabled"] = False
    close, open_ = (np.column_stack([frame[name] for frame in frames.values()]) for name in ("close", "open"))
    if grid:
        pool = multiprocessing.get_context("spawn").Pool(2, vector, ({"A": frames["A"]},))
        part = functools.partial(_vector_part, close[:, 0].copy(), open_[:, 0].copy(), grid, grid is BUFFERS)
        return lambda: np.concatenate(pool.map(part, range(2)))
    shared = {
        "size": CASH / len(frames),
        "size_type": "value",
        "cash_sharing": True,
        "group_by": True,
        "call_seq": "auto",
    }
    options = shared if len(frames) > 1 else {}
    return lambda: _vector_portfolio(close, open_, next(signals(close, None, _vector_average)), **options)


def backtesting_py(frames):
    import backtesting

    class Crossover(backtesting.Strategy):
        def init(self):
            close = pd.Series(self.data.Close)
            self.inside = self.I(lambda: close.rolling(10).mean() > close.rolling(30).mean())

        def next(self):
            if self.inside[-1] and not self.position:
                self.buy()
            elif self.position and not self.inside[-1]:
                self.position.close()

    test = backtesting.Backtest(frames["A"].rename(columns=str.capitalize), Crossover, cash=CASH, commission=FEE)
    return lambda: test.run()["Equity Final [$]"]


def on_a_real_file(path):
    """Ours with its defaults, so with dividends, impact and the volume cap. raptorbt gets the adjusted prices."""
    bars = data.load(path)
    frames = {"A": bars[bars.symbols[0]]}
    print(f"| On {bars.symbols[0]}, {len(bars):,} bars | sinnbot | raptorbt | Ratio |\n|---|---|---|---|")
    jobs = {
        "W1": (lambda: bot.backtest("crossover", bars).summary.final_equity, None),
        "W1 with every statistic": (lambda: bot.backtest("crossover", bars).statistics["final_equity"], None),
        "W3": (lambda: bot.sweep("crossover", bars, CROSSINGS).table, CROSSINGS),
        "W5": (lambda: bot.sweep("rise-fall", bars, BUFFERS).table, BUFFERS),
    }
    for name, (work, grid) in jobs.items():
        seconds, theirs = best_times({"ours": work, "theirs": raptor(frames, grid)})[0].values()
        print(f"| {name} | {seconds * 1e3:,.3g} ms | {theirs * 1e3:,.4g} ms | {theirs / seconds:.1f}× |", flush=True)


def works():
    """Name, frames, strategy and grid, and the peers that can do it."""
    one = {"A": walk(5000, 1)}
    yield "W1 crossover, 5,000 bars", one, "crossover", None, (raptor, vector, backtesting_py)
    yield "W2 crossover, 1,000,000 bars", {"A": walk(1_000_000, 2)}, "crossover", None, (raptor, vector, backtesting_py)
    yield "W3 10,000 crossovers", one, "crossover", CROSSINGS, (raptor, vector)
    yield "W4 crossover, 500 symbols", {f"S{j:03}": walk(5000, j) for j in range(500)}, "crossover", None, (vector,)
    yield "W5 10,000 rise-falls", one, "rise-fall", BUFFERS, (raptor, vector)


def variants(frames, strategy, grid):
    """The same work, made harder for us alone."""
    found = {"stops": ours(frames, strategy, grid, stop_loss=0.03, trailing_stop=0.05, take_profit=0.2)}
    if strategy == "crossover":
        found["own"] = ours(frames, mine, grid)
    if (rows := len(next(iter(frames.values())))) < 100_000:
        found["events"] = ours({symbol: walk(rows, j, events=True) for j, symbol in enumerate(frames)}, strategy, grid)
    if not grid:
        found["full"] = ours(frames, strategy, full=True)
    return found


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", default="")
    parser.add_argument("--ours", action="store_true", help="leave out the peers")
    parser.add_argument("--real", metavar="FILE", help="one symbol's prices, in place of the random walks")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.real:
        return on_a_real_file(options.real)
    print("| Work | sinnbot | raptorbt | vectorbt | backtesting.py | Against the best |\n|---|---|---|---|---|---|")
    harder = []
    for name, frames, strategy, grid, peers in works():
        if options.only not in name:
            continue
        theirs = {} if options.ours else {peer: peer(frames, grid) if grid else peer(frames) for peer in peers}
        times, answers = best_times({ours: ours(frames, strategy, grid)} | theirs | variants(frames, strategy, grid))
        seconds, best = times[ours], min((times[peer] for peer in theirs), default=np.inf)
        cells = dict.fromkeys((raptor, vector, backtesting_py), "")
        for peer in theirs:
            cells[peer] = f"{times[peer] * 1e3:,.4g} ms ({np.abs(answers[peer] / answers[ours] - 1).max():.2%} off)"
        print(
            f"| {name} | {seconds * 1e3:,.3g} ms | {' | '.join(cells.values())} | {best / seconds:.1f}× |", flush=True
        )
        others = map(times.get, ("own", "stops", "events", "full"))
        harder.append([name[:2], *(f"{each * 1e3:,.3g} ms ({best / each:.1f}×)" if each else "" for each in others)])
    print("\n| Work | A user's function | With three stops | With splits and dividends | With every statistic |")
    print("|---" * 5 + "|")
    for row in harder:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
