"""This package makes the network's out-of-sample forecasts: its inputs, labels, training and calibration."""
