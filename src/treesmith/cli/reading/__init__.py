"""Read the files that people really save, as typed columns."""
