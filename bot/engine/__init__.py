"""From target weights to orders, fills and a ledger: the one set of steps behind backtests, sweeps and paper."""
