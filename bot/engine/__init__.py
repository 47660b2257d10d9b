"""The engine turns a strategy's plan into orders, fills and a ledger, for backtests, sweeps and paper accounts."""
