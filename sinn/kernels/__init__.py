"""These modules make the network fast and safe to call. A learner may skip them."""
