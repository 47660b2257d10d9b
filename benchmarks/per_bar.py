"""Time a per-bar strategy with limit orders beside backtesting.py, raptorbt, akquant and vectorbt, in the same run.

    python benchmarks/per_bar.py [--only P3] [--quick]

When flat and the close is 2% under its 5-bar average, bid 2% under the close for 100 shares, for one bar. Sell at the
next open once the close is above the average, or after five bars. Seeded random walks with gaps and ranges, and no
costs. Warm, in process, with signals and summary statistics included. Each peer sweeps on two processes that are
already running. The table shows how far each final equity is from ours, which books whole cents. Prints Markdown.
"""

import backtests  # noqa: F401  (first: it sets the allocator and our cache, and turns raptorbt's version check off)

# isort: split
import argparse
import functools
import itertools
import multiprocessing
import os
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd

import bot
import data
from strategies import buy, flatten, per_bar, sma

CASH, SHARES, LONGEST = 1e8, 100, 5  # cash never runs short, since each engine has its own rule for that
WINDOW, DIP = 5, 0.02
RULES = {"cash": CASH, "fee_bps": 0, "slippage_bps": 0, "check": False}
PROCESSES = multiprocessing.get_context("spawn")


def walk(rows, seed):
    """Reflected at 50 and 200, so that any length has a stock's prices and trades as often."""
    rng = np.random.default_rng(seed)
    moves = rng.normal(0, [0.008, 0.018], (rows, 2))  # overnight, then in the bar
    doublings = np.cumsum(moves).reshape(rows, 2) / np.log(2)
    open_, close = 100 * 2 ** (np.abs((doublings.T - 1) % 4 - 2) - 1)
    over, under = np.exp(np.abs(rng.normal(0, 0.008, (2, rows))))
    prices = {"open": open_, "high": np.maximum(open_, close) * over, "low": np.minimum(open_, close) / under}
    times = pd.date_range("2000-01-03", periods=rows, freq="B" if rows <= 5000 else "min")
    return pd.DataFrame(prices | {"close": close, "volume": 1e15}, times)


def best_time(work):
    """The quickest warm run of a second's worth, which is just one for a slow work, and the answer."""
    answer, times = work(), []
    while sum(times) < 1:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times), np.atleast_1d(answer)


def step(bar, position, account):
    if not position.shares:
        if bar.close < (1 - bar.dip) * bar.average:
            return buy(shares=SHARES, limit_price=(1 - bar.dip) * bar.close)
    elif bar.close > bar.average or position.bars_held >= LONGEST:
        return flatten()


def dip_buyer(bars, window: int = WINDOW, dip: float = DIP):
    return per_bar(step, average=sma(bars.close, window), dip=dip)


_opaque_step = functools.partial(step)  # numba cannot compile a call to this


def python_step(bar, position, account):
    return _opaque_step(bar, position, account)


def python_dip_buyer(bars, window: int = WINDOW, dip: float = DIP):
    return per_bar(python_step, average=sma(bars.close, window), dip=dip)


def ours(frames, grid, strategy=dip_buyer):
    bars = data.Bars.from_frames(frames)
    if grid:
        return lambda: bot.sweep(strategy, bars, grid, **RULES).table.sort_values(list(grid))["final_equity"]
    return lambda: bot.backtest(strategy, bars, **RULES).summary.final_equity


# Each peer takes the frames, and gives a function from a list of (window, dip) to the final equity of each.


def signals(close, window, dip):
    """The bid after each close (0 for none), and whether the close is above its average."""
    average = pd.DataFrame(close).rolling(window).mean().to_numpy().reshape(close.shape)
    return np.where(close < (1 - dip) * average, (1 - dip) * close, 0.0), close > average


def signal_rows(frames, window, dip):
    """For each symbol, its signals bar by bar as plain Python values, which are the quickest to read."""
    arrays = {symbol: signals(frame["close"].to_numpy(), window, dip) for symbol, frame in frames.items()}
    return {symbol: zip(itertools.count(), bids.tolist(), strong.tolist()) for symbol, (bids, strong) in arrays.items()}


def backtesting_py(frames):
    import backtesting

    backtesting.backtesting._tqdm = lambda items, **_: items  # it has no option for its progress bar

    class Dip(backtesting.Strategy):
        window, dip = WINDOW, DIP

        def init(self):
            self.rows, self.bid = signal_rows(frames, self.window, self.dip)["S000"], None
            next(self.rows)  # it begins on the second bar

        def next(self):
            row, bid, strong = next(self.rows)
            if trades := self.trades:
                self.bid = None
                if strong or row - trades[0].entry_bar >= LONGEST:
                    trades[0].close()
                return
            if self.bid is not None:
                self.bid.cancel()
            self.bid = self.buy(size=SHARES, limit=bid) if bid else None

    test = backtesting.Backtest(frames["S000"].rename(columns=str.capitalize), Dip, cash=CASH)
    return lambda settings: [test.run(window=window, dip=dip)["Equity Final [$]"] for window, dip in settings]


def raptor(frames):
    import raptorbt
    from raptorbt.strategy import orders

    class Dip(raptorbt.Strategy):
        def __init__(self, window, dip):
            super().__init__()
            self.rows, self.bids, self.sold_on = signal_rows(frames, window, dip), {}, {}

        def on_bar(self, ctx):
            symbol = ctx.symbol if many else "S000"
            row, bid, strong = next(self.rows[symbol])
            resting = self.bids.pop(symbol, None)
            position = ctx.position
            if position and self.sold_on.get(symbol) != row:  # it may still show what was sold at this bar's open
                if strong or row - position.entry_idx >= LONGEST:
                    self.sold_on[symbol] = row + 1
                    self.close_position()
                return
            if resting:
                self.cancel_order(resting)
            if bid:
                self.bids[symbol] = self.submit_order(orders.Limit(side="buy", quantity=SHARES, price=bid))

    many = len(frames) > 1
    config = raptorbt.BacktestConfig(initial_capital=CASH, fees=0.0, slippage=0.0, fill_timing="next_bar_open")
    columns = {
        symbol: {"timestamps": frame.index.as_unit("ns").asi8} | {name: frame[name].to_numpy() for name in frame}
        for symbol, frame in frames.items()
    }
    if many:
        run = functools.partial(raptorbt.run_portfolio_strategy, data=columns)
    else:
        run = functools.partial(raptorbt.run_strategy_backtest, **columns["S000"])
    return lambda settings: [run(Dip(*each), config=config, bar_stamp="close").metrics.end_value for each in settings]


def ak(frames):
    """With many symbols its answer differs: it holds back a buy on a bar on which another symbol is sold."""
    import akquant

    akquant.register_logger(level="ERROR")

    class Dip(akquant.Strategy):
        def on_bar(self, bar):
            symbol = bar.symbol
            _, bid, strong = next(self.rows[symbol])
            resting = self.bids.pop(symbol, None)
            if self.ctx.get_position(symbol):
                if strong or self.get_holding_bars(symbol) > LONGEST:  # it counts the bar of entry
                    self.sell(symbol, SHARES)
                return
            if resting is not None:
                self.cancel_order(resting)
            if bid:
                self.bids[symbol] = self.buy(symbol, SHARES, bid)

    any_price = akquant.ChinaStockConfig(enforce_tick_size=False)
    config = akquant.BacktestConfig(akquant.StrategyConfig(initial_cash=CASH), china_stock=any_price)
    options = dict.fromkeys(("commission_rate", "stamp_tax_rate", "transfer_fee_rate", "min_commission"), 0.0)
    options |= {"lot_size": 1, "timezone": "UTC", "history_depth": 0, "show_progress": False}

    def run(window, dip):
        strategy = Dip()
        strategy.rows, strategy.bids = signal_rows(frames, window, dip), {}
        result = akquant.run_backtest(frames, strategy=strategy, symbols=list(frames), config=config, **options)
        return result.metrics.end_market_value

    return lambda settings: [run(*each) for each in settings]


@functools.cache
def vector_order():
    from vectorbt.portfolio import nb

    @numba.njit
    def order(c, open_, low, bids, strong, entered):
        """It has no resting orders, so this fills the last close's order on this bar."""
        row, column = c.i, c.col
        if row == 0:
            return nb.order_nothing_nb()
        symbol = column % open_.shape[1]  # the columns are symbols or settings
        if c.position_now:
            if strong[row - 1, column] or row - 1 - entered[column] >= LONGEST:
                return nb.order_nb(-c.position_now, open_[row, symbol])
        elif low[row, symbol] <= bids[row - 1, column]:
            entered[column] = row
            return nb.order_nb(float(SHARES), min(open_[row, symbol], bids[row - 1, column]))
        return nb.order_nothing_nb()

    return order


def vector(frames):
    import vectorbt

    vectorbt.settings.caching["enabled"] = False
    order = vector_order()
    open_, low, close = (
        np.column_stack([frame[name] for frame in frames.values()]) for name in ("open", "low", "close")
    )
    options = {"init_cash": CASH, "freq": "1D", "fill_pos_record": False}
    if len(frames) > 1:
        options |= {"cash_sharing": True, "group_by": True}

    def run(settings):
        windows, dips = np.array(settings).T
        averages = {each: vectorbt.generic.nb.rolling_mean_nb(close, int(each)) for each in set(windows)}
        average = np.hstack([averages[each] for each in windows])
        bids, strong = np.where(close < (1 - dips) * average, (1 - dips) * close, 0.0), close > average
        inputs = open_, low, bids, strong, np.zeros(bids.shape[1], np.int64)
        portfolio = vectorbt.Portfolio.from_order_func(np.broadcast_to(close, bids.shape), order, *inputs, **options)
        value = portfolio.value()  # once, as each statistic of the portfolio would compute it again
        returns = value.vbt.to_returns().vbt.returns(freq="1D")
        returns.sharpe_ratio(), returns.max_drawdown()
        return np.atleast_1d(value.iloc[-1])

    return run


PEERS = {"backtesting.py": backtesting_py, "raptorbt": raptor, "akquant": ak, "vectorbt": vector}


def _start_worker(peer, frames, warm_up):
    global _run
    warnings.simplefilter("ignore")
    _run = peer(frames)
    _run(warm_up)


def _run_in_worker(settings):
    return _run(settings)


def theirs(peer, frames, grid):
    """A peer's seconds and final equities."""
    warnings.simplefilter("ignore")
    if not grid:
        return best_time(functools.partial(peer(frames), [(WINDOW, DIP)]))
    settings = list(itertools.product(*grid.values()))
    size = min(100, len(settings) // 2)
    batches = [settings[first : first + size] for first in range(0, len(settings), size)]
    with PROCESSES.Pool(2, _start_worker, (peer, frames, settings[:2])) as pool:
        return best_time(lambda: np.concatenate(pool.map(_run_in_worker, batches, 1)))


class Work(NamedTuple):
    label: str
    symbols: int
    rows: int
    windows: range | None  # a sweep tries 20 dips with each
    parts: dict  # the peers that can do it, each with how many times smaller a part it is timed on

    def cut(self, part):
        """Frames and grid for the first of so many parts of the bars, or for a sweep's windows evenly thinned."""
        frames = {f"S{j:03}": walk(self.rows, j) for j in range(self.symbols)}
        if self.windows:
            return frames, {"window": self.windows[part // 2 :: part], "dip": np.linspace(0.002, 0.04, 20).tolist()}
        return {symbol: frame.iloc[: len(frame) // part] for symbol, frame in frames.items()}, None

    def name(self):
        if self.windows:
            return f"{self.label} {20 * len(self.windows)} settings, {self.rows:,} bars"
        if self.symbols > 1:
            return f"{self.label} {self.symbols} symbols, {self.rows:,} bars"
        return f"{self.label} one symbol, {self.rows:,} bars"


def works(quick):
    smaller = 10 if quick else 1
    whole = dict.fromkeys(PEERS.values(), 1)
    yield Work("P1", 1, 5000, None, whole)
    yield Work("P2", 1, 500_000 // smaller, None, whole | {ak: 10})
    yield Work("P3", 500 // smaller, 2500, None, {raptor: 1, ak: 100, vector: 1})
    yield Work("P4", 1, 5000, range(3, 3 + 20 // smaller), whole | {ak: 2 if quick else 10})


def shown(seconds):
    if seconds < 1:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:,.1f} s"


def time_peer(work, peer, process):
    """Its seconds for the whole work, and its cell in the table."""
    part = work.parts[peer]
    frames, grid = work.cut(part)
    seconds, answer = process.submit(theirs, peer, frames, grid).result()
    off = np.abs(answer - np.asarray(ours(frames, grid)())).max()
    scaled = f"1/{part} timed, " if part > 1 else ""
    return seconds * part, f"{shown(seconds * part)} ({scaled}${off:,.2f} off)"


def _first_backtest(home):
    """In a new process with the engine loaded: the seconds of the first run of the step, with its cache in `home`."""
    frames = {"S000": walk(5000, 0)}
    ours(frames, None, "crossover")()
    os.environ["SINNBOT_HOME"] = home
    work, began = ours(frames, None), time.perf_counter()
    work()
    return time.perf_counter() - began


def first_backtests():
    with tempfile.TemporaryDirectory() as home, PROCESSES.Pool(1, maxtasksperchild=1) as pool:
        return pool.map(_first_backtest, [home, home], 1)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*names):
    print_row(*names)
    print("|---" * len(names) + "|")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", default="", help="the works with this in their name")
    parser.add_argument("--quick", action="store_true", help="a tenth of each large work")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_head("Work", "sinnbot", "sinnbot, step as Python", *PEERS)
    ratios, process = [], ProcessPoolExecutor(1, PROCESSES)  # for the peers, which our engine must not disturb
    for work in works(options.quick):
        if options.only not in work.name():
            continue
        frames, grid = work.cut(1)
        seconds, answer = best_time(ours(frames, grid))
        plain, plain_answer = best_time(ours(frames, grid, python_dip_buyer))
        times, cells = {}, dict.fromkeys(PEERS.values(), "")
        for peer in work.parts:
            times[peer], cells[peer] = time_peer(work, peer, process)
        plain_cell = f"{shown(plain)} (${np.abs(plain_answer - answer).max():,.2f} off)"
        print_row(work.name(), shown(seconds), plain_cell, *cells.values())
        in_python = min(each for peer, each in times.items() if peer is not vector)
        against = times.get(backtesting_py), in_python, times[vector]
        ratios.append([work.label, *(f"{each / seconds:,.1f}×" if each else "" for each in against)])
    process.shutdown()
    print()
    print_head("Work", "Against backtesting.py", "Against the best that calls Python", "Against vectorbt")
    for row in ratios:
        print_row(*row)
    compiling, loading = first_backtests()
    print(
        f"\nA new step's first backtest compiles it, and takes {compiling:.2f} s; the next process's, {loading:.2f} s."
    )


if __name__ == "__main__":
    main()
