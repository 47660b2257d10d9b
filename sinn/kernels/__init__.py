"""What makes the network fast and safe to call: memory layout, pointers, the matrix product. A learner may skip it."""
