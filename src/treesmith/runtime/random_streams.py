"""The named uses of a seed."""

from enum import IntEnum

import numpy as np


class RandomStream(IntEnum):
    """The independent uses of one tree's seed. Changing a number would change users' seeded models."""

    SOFTENING = 0  # the stream of the bare seed, which also draws a forest's samples
    HONEST_HALVES = 1
    PILOT_FOREST = 2
    HELD_OUT_ROWS = 3
    CALIBRATION_ROWS = 4

    def generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value])
