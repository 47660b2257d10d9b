"""Each module here builds the sections of the reports that are about one subject."""
