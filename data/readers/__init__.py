"""The readers, which turn files, frames and vendors' replies into the values of `data`."""
