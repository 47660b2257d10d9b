"""What every package needs and none owns: compiling, folders, progress, errors, threads, memory and atomic writes."""
