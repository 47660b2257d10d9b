"""This module lets the kernel call a per-bar strategy's step function, and explains that function's mistakes."""

import numpy as np
from numpy.typing import ArrayLike

from bot.engine.kernel.codes import StrategyError
from bot.engine.kernel.records import FIRST_SIGNAL, REQUEST, SEEN, Floats, Stepper
from data.bars import Bars
from strategies.failures import failure, user_code_error_at
from strategies.stepping.callbacks import InvalidOrderError, callback_for
from strategies.stepping.purity import refuse_changed_dependencies, refuse_stateful_step
from strategies.stepping.signals import PRICES, Signals

_NO_SIGNALS = np.empty((0, 0, 0))
_MISTAKES = {
    StrategyError.SHORT: "it sells more than it holds. Use flatten() to close a position, or allow shorts with --short",
    StrategyError.GROSS: "its weight is over the limit. 20% of equity is weight=0.2. To borrow, raise --gross-limit",
    StrategyError.STOP_LOSS_ON_THE_WRONG_SIDE: "its stop-loss is on the wrong side of the order's price",
    StrategyError.TAKE_PROFIT_ON_THE_WRONG_SIDE: "its take-profit is on the wrong side of the order's price",
}


class Stepping:
    """A step function that is ready for the kernel to call through `stepper`.

    The stepper has only the callback's address, so this object must be kept for as long as the stepper is used.
    """

    def __init__(self, signals: Signals, bars: Bars) -> None:
        """Get the step's callback, and refuse a step that runs as Python if the values that it uses have changed."""
        self.signals = signals
        self.callback = callback_for(signals)
        if not self.callback.is_compiled:  # machine code has its own copy of what the step uses, and cannot change it
            refuse_changed_dependencies(signals)
        self.stepper = new_stepper(bars, self.callback.address, signals.arrays, signals.numbers)

    def check_run(self) -> None:
        """Raise what the kernel could not during its run: an interruption, or an error for a step that keeps state."""
        self.callback.raise_interruption()
        if not self.callback.is_compiled:
            refuse_stateful_step(self.signals)

    def mistake(self, error: StrategyError, name: str, occasion: str) -> BaseException:
        """Return the error to raise for the step's mistake, pointing at the line in the user's code.

        `name` is the strategy's, and `occasion` names the symbol and bar. The stepper still holds the inputs on which
        the step went wrong.
        """
        callback = self.callback
        inputs = self.stepper.inputs.tolist()
        if error != StrategyError.STEP_FAILED:
            return user_code_error_at(name, f"{occasion}, {_MISTAKES[error]}.", *callback.line_of_order(inputs))
        raised = callback.failure(inputs)
        if not isinstance(raised, Exception | SystemExit):
            return raised
        if isinstance(raised, InvalidOrderError):
            return user_code_error_at(name, f"{occasion}, {raised}", *callback.line_of_order(inputs))
        return failure(name, raised, self.signals.step.__code__.co_filename, f"{occasion}, ")


def new_stepper(bars: Bars, address: int = 0, signals: Floats = _NO_SIGNALS, numbers: ArrayLike = ()) -> Stepper:
    """Return the `Stepper` for the step function at this address.

    A stepper that is made from the bars alone calls no function. It serves to settle a bar, or to follow requests that
    the caller copies into it.
    """
    inputs = np.append(np.zeros(FIRST_SIGNAL + len(signals)), numbers)
    seen = np.frombuffer(inputs.data, SEEN, count=1)
    requests = np.zeros(len(bars.symbols), REQUEST)
    return Stepper(address, inputs, seen, requests, signals, *(getattr(bars, name).T for name in PRICES))
