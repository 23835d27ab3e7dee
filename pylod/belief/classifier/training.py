"""How a labelled net learns: greedy stages, and then the up-down algorithm.

Every stage uses contrastive divergence, whose chains start at the data. That teaches the net
which label goes with a row, and keeps the dreams of the up-down algorithm near real rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pylod._support.draws import draw_categories
from pylod._support.types import MISSING, Floats
from pylod.belief.classifier.labelled_net import LabelledNet
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import Cells, Units
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.training import Trainer, TrainingOptions, random_bipartite
from pylod.data.cases import collapse

_ROWS_FOR_A_MEAN = 200

# A report gets the stage's name, its epochs so far, and the net once that has label units.
Report = Callable[[str, int, LabelledNet | None], object]


@dataclass(frozen=True, eq=False)
class LabelledCases:
    """Cases with the number of each one's class, which is MISSING if it has no label."""

    rows: VisibleCases
    classes: NDArray[np.int32]

    @classmethod
    def collapsed(cls, cells: Cells, classes: NDArray[np.int32], weights: Floats | None) -> Self:
        """The cases in which equal rows with equal labels are merged, in a canonical order."""
        cases = collapse(classes[:, None].astype(np.int16), weights, cells)
        return cls(VisibleCases(cases.values, cases.weights), cases.codes[:, 0].astype(np.int32))

    def labelled(self) -> Self:
        if (has_label := self.classes != MISSING).all():
            return self
        rows = VisibleCases(self.rows.states[has_label], self.rows.weights[has_label])
        return type(self)(rows, self.classes[has_label])

    @property
    def class_shares(self) -> Floats:
        has_label = self.classes != MISSING
        totals = np.bincount(self.classes[has_label], self.rows.weights[has_label])
        return totals / totals.sum()

    def class_features(self, model: LabelledNet) -> Floats:
        """The mean features of each class, from a sample of its rows."""
        means, generator = [], np.random.default_rng(0)
        for number in range(model.n_classes):
            own = np.flatnonzero(self.classes == number)
            weights = self.rows.weights[own]
            some = generator.choice(own, _ROWS_FOR_A_MEAN, p=weights / weights.sum())
            means.append(model.features(self.rows.states[some]).mean(axis=0))
        return np.array(means)


def learn_stages(
    units: Units,
    cases: LabelledCases,
    sizes: Sequence[int],
    stages: Sequence[TrainingOptions],
    generator: np.random.Generator,
    report: Report | None,
) -> LabelledNet:
    """Learn an RBM of each size in turn. The last one has label units, and needs labelled rows."""
    net = None
    for number, (n_hidden, settings) in enumerate(zip(sizes[:-1], stages, strict=False), 1):
        net = _with_random_top(net, units, cases.rows, n_hidden, generator, settings.n_threads)

        def watch(_: Net, trainer: Trainer, name: str = f"layer {number}") -> bool:
            return bool(report and report(name, trainer.n_epochs, None))

        trainer = Trainer.start(net, cases.rows, settings, generator)
        net = trainer.run(net, cases.rows, settings, watch if report else None)[0]
    n_hidden, settings, cases = sizes[-1], stages[-1], cases.labelled()
    net = _with_random_top(net, units, cases.rows, n_hidden, generator, settings.n_threads)
    model = LabelledNet.joined(net, cases.class_shares)
    return learn_with_labels(model, cases, settings, generator, f"layer {len(stages)}", report)


def learn_with_labels(
    model: LabelledNet,
    cases: LabelledCases,
    settings: TrainingOptions,
    generator: np.random.Generator,
    name: str,
    report: Report | None,
) -> LabelledNet:
    """Train the top RBM or, with `settings.learn_directed`, the whole net.

    A row without a label gets a new draw from the net's posterior before each epoch.
    """
    unlabelled, classes = np.flatnonzero(cases.classes == MISSING), cases.classes.copy()
    unlabelled_cells = cases.rows.states[unlabelled]

    def guess_labels(so_far: LabelledNet) -> None:
        if len(unlabelled):
            posterior = so_far.posterior(unlabelled_cells)
            classes[unlabelled] = draw_categories(posterior, np.arange(len(posterior)), generator)

    def watch(net: Net, trainer: Trainer) -> bool:
        guess_labels(LabelledNet(net))
        return bool(report and report(name, trainer.n_epochs, LabelledNet(net)))

    guess_labels(model)
    rows = replace(cases.rows, states=model.bottom_layer(cases.rows.states, cases.class_shares))
    trainer = Trainer.start(model.net, rows, settings, generator)
    is_watched = report or len(unlabelled)
    net = trainer.run(model.net, rows, settings, watch if is_watched else None, classes)[0]
    return LabelledNet(net)


def _with_random_top(
    net: Net | None,
    units: Units,
    rows: VisibleCases,
    n_hidden: int,
    generator: np.random.Generator,
    n_threads: int | None,
) -> Net:
    """A new RBM on top of `net` or, if there is none yet, on the data's `units`."""
    if net is None:
        return Net(random_bipartite(units, n_hidden, rows.rates(units), generator))
    drawn = rows.ascended(net, 1000, generator, n_threads)[-1]
    rates = VisibleCases.each_once(drawn).rates(net.top.hidden)
    return net.under(random_bipartite(net.top.hidden, n_hidden, rates, generator))
