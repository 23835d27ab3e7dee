"""A small survey to try things on."""

import numpy as np
import pandas as pd

from pylod.data.cases import enumerate_states
from pylod.datasets.records import Dataset

_STOUFFER_TOBY = (20, 2, 9, 2, 6, 1, 4, 1, 38, 7, 24, 6, 25, 6, 23, 42)  # ABCD = 1111, 1112, …


def load_stouffer_toby() -> Dataset:
    """The answers of 216 respondents to four role conflicts (Stouffer and Toby 1951).

    `X` is a frame of the 16 ways to answer the items A, B, C and D with 1 or 2, and
    `sample_weight` counts the respondents who answered in each way.
    """
    answers = enumerate_states([2] * 4).astype(np.int64) + 1
    return Dataset(pd.DataFrame(answers, columns=list("ABCD")), np.array(_STOUFFER_TOBY, float))
