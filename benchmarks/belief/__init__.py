"""Belief nets on binarized MNIST: their speed, and the quality of what they learn."""

import os
import sys
from pathlib import Path

import numpy as np


def density_file(name: str, folder: str = "density") -> dict[str, np.ndarray]:
    if not os.environ.get("PYLOD_DATA"):
        sys.exit("set PYLOD_DATA to the folder of reference data")
    with np.load(Path(os.environ["PYLOD_DATA"], folder, name)) as arrays:
        return dict(arrays)
