"""These modules compute a result's figures from its equity curve and its ledger."""
