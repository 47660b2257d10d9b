"""What the pages say, one subject to a module."""
