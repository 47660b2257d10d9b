"""What a strategy sees beside its own prices: series of numbers or events, and watched symbols."""
