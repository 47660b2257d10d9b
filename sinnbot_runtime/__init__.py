"""What every package needs and none owns: compiling, folders, progress, errors, threads and atomic writes."""
