"""Reading a classifier's y, in which -1 marks a row without a label."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from pylod._support.labels import listed
from pylod._support.types import MISSING, Labels
from pylod.data.columns import MAX_LEVELS
from pylod.data.design import Frequencies, SurveyDesign
from pylod.data.levels import python_labels
from pylod.data.questions import AmbiguousDataError, AsGiven, Question, ask


def read_labels(y: Any, n_rows: int) -> Labels:
    """The labels y as a 1-D array, checked to have one label for each row."""
    if y is None:
        raise ValueError("a classifier requires y to be passed, but the target y is None")
    if isinstance(y, SurveyDesign | Frequencies):
        finding = f"the second argument holds the labels, but it is a {type(y).__name__}"
        raise AmbiguousDataError([Question("design as y", finding, "Pass it as sample_weight=")])
    labels = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels):,} labels, but X has {n_rows:,} rows")
    if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise ValueError("y holds NaN or infinity: mark a row that has no label with -1")
    if labels.dtype == object:
        _refuse_mixed_types(labels[~is_marked(labels)])
    return labels


def check_like_classes(labels: Labels, classes: Labels) -> None:
    """Refuse text where the classes are numbers, or the reverse, as no row could be right."""
    [label], known = python_labels(labels[:1]), python_labels(classes)
    if isinstance(label, str) != isinstance(known[0], str):
        raise ValueError(
            f"y holds labels such as {label!r}, which are of another type than the classes "
            f"({listed(known)}): convert them"
        )


def is_marked(labels: Labels) -> NDArray[np.bool_]:
    """Where the label is -1. NumPy turns a -1 among words into text, so that counts too."""
    return pd.Series(labels).isin([-1, "-1"]).to_numpy()


def learn_classes(labels: Labels, as_given: AsGiven) -> tuple[Labels, NDArray[np.int32]]:
    """The sorted classes, and the number of each row's class, or MISSING if it has no label."""
    has_label = ~is_marked(labels)
    if not has_label.all() and _is_minus_one_a_class(_plain(labels[has_label]), as_given):
        has_label[:] = True
    known = _plain(labels[has_label])
    if len(known):
        check_classification_targets(known)
    classes, numbers = np.unique(known, return_inverse=True)
    if not 2 <= len(classes) < MAX_LEVELS:
        raise ValueError(
            f"the labelled rows hold {len(classes):,} class(es), and a classifier needs from 2 to "
            f"{MAX_LEVELS - 1:,}. A label of -1 marks a row that has none"
        )
    class_of_row = np.full(len(labels), MISSING, np.int32)
    class_of_row[has_label] = numbers
    return classes, class_of_row


def _refuse_mixed_types(labels: Labels) -> None:
    is_text = np.array([isinstance(label, str) for label in labels], bool)
    if is_text.any() and not is_text.all():
        raise ValueError(
            f"y mixes text, such as {labels[is_text][0]!r}, with labels of another type, such as "
            f"{labels[~is_text][0]!r}: give them all one type, for instance with y.astype(str)"
        )


def _plain(labels: Labels) -> Labels:
    """The labels, as an array of numbers if they are numbers held as Python objects."""
    if labels.dtype != object or all(isinstance(label, str) for label in labels):
        return labels
    return pd.Series(labels).infer_objects().to_numpy()


def _is_minus_one_a_class(others: Labels, as_given: AsGiven) -> bool:
    """Whether -1 is a class, given the `others`, and not the mark of a missing label.

    It is a class if the only other label is 1. Beside other negative labels, the user must confirm
    it.
    """
    if others.dtype.kind in "OU":  # Numbers may have been read as text.
        others = pd.to_numeric(others.astype(str), errors="coerce")
    if others.dtype.kind not in "if" or not len(others) or (np.rint(others) != others).any():
        return False
    if negative := np.unique(others[others < 0]).tolist():
        finding = f"y holds -1, which marks a row without a label, and also {listed(negative)}"
        answer = "If those rows have no label, number the classes from 0"
        ask([Question("negative labels", finding, answer)], as_given)
        return True
    return bool((others == 1).all())
