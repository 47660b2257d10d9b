"""Risk parity with a volatility target: sinnbot backtest examples/risk_parity.py:balanced"""

from strategies import risk_parity, target_volatility


def balanced(bars, yearly: float = 0.1):
    """Take the same risk in each symbol, and keep enough cash for the account to have the volatility `yearly`."""
    return target_volatility(risk_parity(bars), bars, yearly)
