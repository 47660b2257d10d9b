"""The network's out-of-sample forecasts: features, labels, training and calibration."""
