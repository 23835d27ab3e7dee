"""The deep belief net that classifies and generates rows (Hinton, Osindero and Teh 2006)."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from pylod._kernels.runtime import thread_count
from pylod._support.checks import (
    as_generator,
    check_count,
    check_non_negative,
    check_weights,
    is_auto,
)
from pylod._support.labels import listed
from pylod._support.saved_values import check_parameter, entry
from pylod._support.types import Auto, Floats, Labels, Seed
from pylod.belief.base import saved
from pylod.belief.base.layered_model import check_hidden_sizes
from pylod.belief.base.units_model import MAX_SAMPLED_CELLS
from pylod.belief.classifier.class_labels import (
    check_like_classes,
    is_marked,
    learn_classes,
    read_labels,
)
from pylod.belief.classifier.labelled_net import LabelledNet
from pylod.belief.classifier.training import LabelledCases, learn_stages, learn_with_labels
from pylod.belief.classifier.unit_coding import UnitCoding
from pylod.belief.inference.annealing import MAX_STEPS
from pylod.belief.inputs import plain_weights
from pylod.belief.learning.options import MAX_BATCH_CELLS, check_net_size
from pylod.belief.learning.training import TrainingOptions
from pylod.data.cases import weighted_rows
from pylod.data.columns import Table, as_table
from pylod.data.levels import Declared, python_labels
from pylod.data.questions import AsGiven
from pylod.data.reader import Reader
from pylod.estimator import DiscreteEstimator, check_fitted

# Each pair is the least number of epochs, and of updates, that "auto" stands for.
_STAGE_LENGTH, _TUNING_LENGTH = (15, 1000), (10, 500)
_MOMENTUM = 0.5


class DeepBeliefClassifier(ClassifierMixin, DiscreteEstimator):
    """A deep belief net whose top RBM also has label units (Hinton, Osindero and Teh 2006).

    The layers are learned greedily, and then tuned together by the up-down algorithm. A row's
    class is the label that gives the top RBM the lowest free energy.

    Numbers from 0 to 1 are grey values, and any other column of numbers is scaled to that range.
    In a narrow table each column has several units, and those of a number are steps between its
    quantiles. Text, booleans and pandas' categoricals are read as levels.

    Parameters
    ----------
    hidden_sizes : sequence of int
        From the layer next to the data upwards. The last is the top RBM's hidden layer.
    max_iter : int, sequence of int or "auto"
        Epochs of every greedy stage, or of each. "auto" is 15, or 1,000 updates if that is more.
    tuning_iter : int or "auto"
        Epochs of the up-down algorithm, which 0 leaves out. "auto" is 10, or 500 updates if that
        is more.
    learning_rate : float or sequence of float
        Adam's rate at the start of every greedy stage, or of each. It falls linearly to zero.
    tuning_rate : float
        Adam's rate at the start of the up-down algorithm.
    n_gibbs_steps : int
        Steps of the top RBM's chains for each update of the up-down algorithm.
    batch_size : int
    weight_decay : float
        λ in the penalty λ ΣW² / 2 on the mean log-likelihood.
    categories : "auto", list or dict
        A column whose levels are given here is read as levels, even if they are numbers.
    as_given : bool or list of columns
        Take these columns, or all the data, as they are, and raise no `AmbiguousDataError`.
    random_state : int or numpy.random.Generator, optional
    n_threads : int, optional
        Results do not depend on it.
    verbose : bool

    Attributes
    ----------
    classes_ : array
    class_prior_ : array
        Each class's share of the labelled rows.
    categories_ : list of arrays
        Each column's levels or, for a column of numbers, the two ends of its range.
    n_iter_ : int
        Epochs, summed over the stages and the tuning.

    Examples
    --------
    >>> import numpy as np
    >>> import pylod
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 50, axis=0)
    >>> y = ["left"] * 50 + ["right"] * 50
    >>> model = pylod.DeepBeliefClassifier((8, 8), max_iter=200, tuning_iter=20, random_state=0)
    >>> model.fit(X, y).predict([[1, 1, 0, 0, 0, 0]]).tolist()
    ['left']
    """

    _fitted = ("_coding", "_model", "_class_features")
    _coding: UnitCoding
    _model: LabelledNet
    _class_features: Floats  # The chains of `sample` begin at these mean features of each class.

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (500, 500, 1000),
        *,
        max_iter: int | Sequence[int] | Auto = "auto",
        tuning_iter: int | Auto = "auto",
        learning_rate: float | Sequence[float] = 0.01,
        tuning_rate: float = 0.003,
        n_gibbs_steps: int = 1,
        batch_size: int = 100,
        weight_decay: float = 0.0,
        categories: Declared = "auto",
        as_given: AsGiven = False,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_sizes = hidden_sizes
        self.max_iter = max_iter
        self.tuning_iter = tuning_iter
        self.learning_rate = learning_rate
        self.tuning_rate = tuning_rate
        self.n_gibbs_steps = n_gibbs_steps
        self.batch_size = batch_size
        self.weight_decay = weight_decay
        self.categories = categories
        self.as_given = as_given
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = False  # It would say that X holds nothing but levels.
        tags.input_tags.allow_nan = False
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        callback: Callable[[str, int, Any], object] | None = None,
    ) -> Self:
        """Fit the net to the rows and their labels, from a random start.

        Parameters
        ----------
        X : array or data frame
        y : array
            The labels. A row that has none is marked -1, and the net learns from it too. If
            the only labels are -1 and 1, they are the two classes.
        sample_weight : array, Frequencies or SurveyDesign, optional
        callback : function, optional
            After each epoch it gets the stage's name, the stage's epochs so far, and a fitted copy
            of the model, or None below the top RBM. It ends that stage by returning True.
        """
        self._forget()
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function, got {callback!r}")
        sizes, generator = check_hidden_sizes(self.hidden_sizes), as_generator(self.random_state)
        coding, classes, cases = self._read(X, y, sample_weight, len(sizes) > 1)
        *stages, tuning = self._plan(sizes, coding.units.n_units + len(classes), cases)
        labelled, epochs_by_stage = cases.labelled(), {}

        def fitted(model: Self, net: LabelledNet, n_iter: int) -> Self:
            features = labelled.class_features(net)
            return model._adopt(coding, classes, cases.class_shares, net, features, n_iter)

        def report(stage: str, epoch: int, net: LabelledNet | None) -> object:
            epochs_by_stage[stage] = epoch
            so_far = net and fitted(copy.copy(self), net, sum(epochs_by_stage.values()))
            return callback and callback(stage, epoch, so_far)

        watch = report if callback else None
        net = learn_stages(coding.units, cases, sizes, stages, generator, watch)
        if tuning.n_epochs:
            net = learn_with_labels(net, cases, tuning, generator, "up-down", watch)
        planned = sum(stage.n_epochs for stage in [*stages, tuning])
        return fitted(self, net, sum(epochs_by_stage.values()) if callback else planned)

    def predict(self, X: Any) -> Labels:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`, in proportion to exp(-free energy).

        The row goes up through the recognition weights, each layer being fed the means of the one
        below. The top RBM's hidden layer is then summed out exactly.
        """
        check_fitted(self)
        return self._model.posterior(self._coding.cells(self._reader(X), X))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of the labelled rows that `predict` gets right."""
        predicted = self.predict(X)
        labels = read_labels(y, len(predicted))
        weights = check_weights(plain_weights(sample_weight), len(labels))
        weights = np.ones(len(labels)) if weights is None else weights
        if not is_marked(self.classes_).any():
            weights = weights * ~is_marked(labels)
        if not weights.any():
            raise ValueError("no row has a label to score: every one is marked -1")
        check_like_classes(labels[weights > 0], self.classes_)
        is_right = predicted.astype(object) == labels.astype(object)
        return float(np.average(is_right, weights=weights))

    def sample(
        self, n: int = 1, random_state: Seed = None, *, label: Any = None, n_steps: int = 200
    ) -> tuple[Table, Labels]:
        """Rows drawn from the net, and their labels.

        Each row has a Gibbs chain of its own in the top RBM, which holds the label fixed, and is
        then passed down the generative weights. The draws are approximate, because the chains are
        finite. A grey column's value comes from its units' chances given the layer above.

        Parameters
        ----------
        n : int
        random_state : int or numpy.random.Generator, optional
        label : one of `classes_`, optional
            Without it, each row's label is drawn from `class_prior_`.
        n_steps : int
            The length of each chain. It begins at the mean features of its class.
        """
        check_fitted(self)
        n_units = sum(units.n_units for units in self._model.net.layers)
        check_count("n", n, 1, MAX_SAMPLED_CELLS // n_units)
        check_count("n_steps", n_steps, 1, MAX_STEPS)
        generator, known = as_generator(random_state), python_labels(self.classes_)
        if label is None:
            classes = generator.choice(len(known), n, p=self.class_prior_)
        elif np.ndim(label) == 0 and label in known:
            classes = np.full(n, known.index(label))
        else:
            raise ValueError(f"label must be one of the classes ({listed(known)}), got {label!r}")
        starts = self._class_features[classes]
        drawn = self._model.dream(starts, classes, n_steps, generator, self.n_threads)
        return self._coding.rows(*drawn), self.classes_[classes]

    def _reader(self, X: Any) -> Reader:
        if issparse(X):
            raise TypeError("the classifier does not take sparse rows: pass X.toarray()")
        return Reader(type(self).__name__, self.categories, as_given=self.as_given)

    def _read(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, is_deep: bool
    ) -> tuple[UnitCoding, Labels, LabelledCases]:
        """The coding of the columns, the classes, and the rows that have a positive weight."""
        reader, table, sample_weight = self._reader(X), as_table(X), plain_weights(sample_weight)
        coding = UnitCoding.learn(reader, table, sample_weight, is_deep)
        labels = read_labels(y, len(table))
        if (weights := check_weights(sample_weight, len(table))) is not None:
            labels = labels[weights > 0]
        table, weights = weighted_rows(table, weights)
        classes, class_of_row = learn_classes(labels, self.as_given)
        # `UnitCoding.learn` has already asked every question.
        cells = coding.cells(replace(reader, as_given=True), table)
        return coding, classes, LabelledCases.collapsed(cells, class_of_row, weights)

    def _plan(
        self, sizes: list[int], n_visible: int, cases: LabelledCases
    ) -> list[TrainingOptions]:
        """The checked options of each greedy stage, and then those of the up-down algorithm."""
        check_net_size([n_visible, *sizes])
        cells_per_row = 2 * sum(size + 80 for size in [n_visible, *sizes])
        batch_size = check_count("batch_size", self.batch_size, 1, MAX_BATCH_CELLS // cells_per_row)
        common = TrainingOptions(
            n_epochs=0,
            batch_size=batch_size,
            learning_rate=0,
            decay=True,
            adaptive=True,
            momentum=_MOMENTUM,
            weight_decay=check_non_negative("weight_decay", self.weight_decay),
            centring=True,
            n_threads=thread_count(self.n_threads),
            verbose=bool(self.verbose),
        )
        n_batches = cases.rows.n_batches(batch_size)
        batches = [n_batches] * (len(sizes) - 1) + [cases.labelled().rows.n_batches(batch_size)]
        lengths = _for_each_stage("max_iter", self.max_iter, len(sizes))
        rates = _for_each_stage("learning_rate", self.learning_rate, len(sizes))
        stages = [
            replace(
                common,
                n_epochs=_epochs("max_iter", length, 1, _STAGE_LENGTH, n),
                learning_rate=check_non_negative("learning_rate", rate),
            )
            for length, rate, n in zip(lengths, rates, batches, strict=True)
        ]
        tuning = replace(
            common,
            n_epochs=_epochs("tuning_iter", self.tuning_iter, 0, _TUNING_LENGTH, n_batches),
            learning_rate=check_non_negative("tuning_rate", self.tuning_rate),
            n_gibbs_steps=check_count("n_gibbs_steps", self.n_gibbs_steps),
            learn_directed=True,
        )
        return [*stages, tuning]

    def _adopt(
        self,
        coding: UnitCoding,
        classes: Labels,
        class_prior: Floats,
        model: LabelledNet,
        class_features: Floats,
        n_iter: int,
    ) -> Self:
        self._coding, self._model, self._class_features = coding, model, class_features
        self.classes_, self.class_prior_, self.n_iter_ = classes, class_prior, n_iter
        self._set_levels(coding.levels)
        return self

    def _file_reading(self) -> tuple[list[Any], dict[str, Any]]:
        columns = zip(self.categories_, self._coding.is_number, strict=True)
        return [None if is_number else labels for labels, is_number in columns], {}

    def _state(self) -> dict[str, Any]:
        check_fitted(self)
        return self._coding.state() | {
            "classes": self.classes_,
            "class_prior": self.class_prior_,
            "class_features": self._class_features,
            "net": saved.net_state(self._model.net),
            "n_iter": self.n_iter_,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        coding, classes = UnitCoding.restored(state), entry(state, "classes", np.ndarray)
        model = LabelledNet(saved.restored_net(entry(state, "net")))
        if model.net.top.visible.counts[-1:].tolist() != [classes.size + 1] or classes.ndim != 1:
            raise ValueError("the saved classes do not match the net's label units")
        if not np.array_equal(model.data_units.counts, coding.units.counts):
            raise ValueError("the saved columns do not match the net's visible layer")
        prior = check_parameter("class_prior", entry(state, "class_prior"), classes.shape)
        shape = len(classes), model.n_features
        features = check_parameter("class_features", entry(state, "class_features"), shape)
        if (prior < 0).any() or abs(prior.sum() - 1) > 1e-9 or (abs(features - 0.5) > 0.5).any():
            raise ValueError("the saved class_prior and class_features must be probabilities")
        n_iter = check_count("n_iter", entry(state, "n_iter"), 0)
        self._adopt(coding, classes, prior, model, features, n_iter)


def _for_each_stage(name: str, setting: Any, n_stages: int) -> list[Any]:
    if not isinstance(setting, list | tuple | np.ndarray):
        return [setting] * n_stages
    if len(setting) != n_stages:
        raise ValueError(f"{name} has {len(setting)} entries, but hidden_sizes has {n_stages}")
    return list(setting)


def _epochs(name: str, setting: Any, fewest: int, auto: tuple[int, int], n_batches: int) -> int:
    if not is_auto(setting):
        return check_count(f"{name}, unless 'auto',", setting, fewest, 10**7)
    n_epochs, n_updates = auto
    return max(n_epochs, math.ceil(n_updates / n_batches))
