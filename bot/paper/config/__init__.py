"""The config file: reading one, and writing the first."""
