"""The statistician's usual criteria, written on the same hooks as a user's metric."""
