"""A small neural network, written from scratch."""
