"""The statistics that are no sums: passes over a node's rows, and quantiles that follow the scan."""
