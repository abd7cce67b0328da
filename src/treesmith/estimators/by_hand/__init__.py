"""The public ways to write and change a tree, and to put data into it."""
