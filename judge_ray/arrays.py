"""Names for the NumPy arrays that the reduce stage passes around."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

MAIN = "main"
ASSISTANT = "assistant"

Key = tuple[str, str, str]
"""(criterion, variant, role)"""

Readings = Mapping[Key, Floats]
"""Label log-probabilities as [items, labels]. A row that is not known is NaN."""

MAX_MASS = 1.05
"""Labels' probabilities that add up to more than this are not explained by rounding."""
