"""The samples that a forest's trees are grown on, and what the rows outside them are used for."""
