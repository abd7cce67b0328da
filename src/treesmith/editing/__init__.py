"""Trees that are written or changed by hand, with or without rows to judge the changes."""
