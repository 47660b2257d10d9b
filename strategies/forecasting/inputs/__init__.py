"""This package computes the inputs (features) that the models are given for each bar of a member."""
