"""A per-bar strategy as the compiled steps call it, and its mistakes in the user's terms."""

import numpy as np

from bot.engine.kernel.codes import StrategyError
from bot.engine.kernel.records import FIRST_SIGNAL, REQUEST, SEEN, Array, Floats, Stepper
from data.bars import Bars
from strategies.failures import failure, user_code_error_at
from strategies.stepping.callbacks import InvalidOrderError, callback_for
from strategies.stepping.purity import refuse_changed_dependencies, refuse_stateful_step
from strategies.stepping.signals import PRICES, Signals

_MISTAKES = {
    StrategyError.SHORT: "it sells more than it holds. Use flatten() to close a position, or allow shorts with --short",
    StrategyError.GROSS: "its weight is over the limit. 20% of equity is weight=0.2. To borrow, raise --gross-limit",
    StrategyError.STOP_LOSS_ON_THE_WRONG_SIDE: "its stop-loss is on the wrong side of the order's price",
    StrategyError.TAKE_PROFIT_ON_THE_WRONG_SIDE: "its take-profit is on the wrong side of the order's price",
}


class Stepping:
    """Holds the callback for as long as the `stepper` points at it."""

    def __init__(self, signals: Signals, bars: Bars) -> None:
        self.signals, self.callback = signals, callback_for(signals)
        if not self.callback.is_compiled:  # machine code has its own copy of what the step uses, and cannot change it
            refuse_changed_dependencies(signals)
        inputs = np.empty(FIRST_SIGNAL + len(signals.fields))
        inputs[len(inputs) - len(signals.numbers) :] = signals.numbers
        self.stepper = _stepper(self.callback.address, inputs, signals.arrays, bars)

    def check_run(self) -> None:
        """After each run, for what the compiled steps cannot see."""
        self.callback.raise_interruption()
        if not self.callback.is_compiled:
            refuse_stateful_step(self.signals)

    def mistake(self, error: StrategyError, name: str, occasion: str) -> BaseException:
        """The stepper still holds what the step saw when it went wrong."""
        callback, inputs = self.callback, self.stepper.inputs.tolist()
        if error != StrategyError.STEP_FAILED:
            return user_code_error_at(name, f"{occasion}, {_MISTAKES[error]}.", *callback.line_of_order(inputs))
        raised = callback.failure(inputs)
        if not isinstance(raised, Exception | SystemExit):
            return raised
        if isinstance(raised, InvalidOrderError):
            return user_code_error_at(name, f"{occasion}, {raised}", *callback.line_of_order(inputs))
        return failure(name, raised, self.signals.step.__code__.co_filename, f"{occasion}, ")


def without_a_step(bars: Bars, requests: Array | None = None) -> Stepper:
    """To settle a bar, which asks the strategy nothing; or to follow these `requests` in place of its own."""
    return _stepper(0, np.empty(FIRST_SIGNAL), np.empty((0, 0, 0)), bars, requests)


def _stepper(address: int, inputs: Floats, signals: Floats, bars: Bars, requests: Array | None = None) -> Stepper:
    if requests is None:
        requests = np.zeros(len(bars.symbols), REQUEST)
    seen = np.frombuffer(inputs.data, SEEN, count=1)
    return Stepper(address, inputs, seen, requests, signals, *(getattr(bars, name).T for name in PRICES))
