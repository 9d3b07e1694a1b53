"""Logistic regression by gradient descent. The rows stay on the nodes, and the model goes round.

A row's last column is its label. The loss is the mean over the n rows of -log P(label), plus
alpha |w|² / 2n for the coefficients w but not the intercepts, which is scikit-learn's. Two classes
have one set of coefficients, and more have one each. The descent starts from zero, works on centred
and scaled columns, and takes its steps' lengths from Barzilai and Borwein's second rule.
"""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hcmr_app import BadInput, JobInput, RunFailed, Stage

input_format = "rows"

LOSS = -1  # its key, beside the numbers of the model's parts
MAX_ITERATIONS = 20_000
CURVATURE = 0.1  # a typical p(1 - p), which weighs a column's variance against its penalty

type Pairs = Iterator[tuple[Any, Any]]
type Shared = Mapping[Any, Any]


class Problem(NamedTuple):
    """What every node can work out from the parameters and the first stage's shared output."""

    rows: int
    classes: np.ndarray
    means: np.ndarray  # [feature]
    scales: np.ndarray  # [feature]
    penalties: np.ndarray  # [feature + 1, 1]
    cuts: np.ndarray  # between the model's parts

    def model(self, parts: Shared) -> np.ndarray:
        """Join the scaled coefficients and then the intercepts, [feature + 1, output]."""
        if LOSS in parts:
            return np.concatenate([parts[part] for part in range(len(self.cuts) + 1)])
        return np.zeros((len(self.penalties), len(self.classes) - (len(self.classes) == 2)))


def stages(
    data: JobInput, alpha: float = 1.0, tolerance: float = 1e-6, iterations: int | None = None
) -> Generator[Stage, list[tuple[Any, Any]]]:
    if not (0 <= alpha < np.inf and tolerance >= 0 and (iterations is None or iterations > 0)):
        raise BadInput("logistic-regression needs alpha >= 0, tolerance >= 0 and iterations >= 1.")
    found = dict((yield Stage(map_batch=describe, reduce=summarise, source=data, share=True)))
    classes, (rows, means, variances) = found["classes"], found["columns"]
    if len(classes) < 2:
        raise BadInput(f"Every label is {classes[0]:g}. Give rows of two classes or more.")
    scales = np.sqrt(variances + alpha / (CURVATURE * rows))
    scales[scales == 0] = 1  # of a constant column, if alpha is 0
    penalties = np.append(alpha / (rows * scales**2), 0)[:, None]
    cuts = np.round(np.cumsum(data.shares[:-1]) * len(penalties)).astype(int)
    problem = Problem(rows, classes, means, scales, penalties, cuts)
    stage = Stage(
        map_batch=partial(gradient, problem),
        partition=lambda part, count: part % count,
        source=data,
        share=True,
    )
    model, step = problem.model({}), 1 / len(penalties)
    last_step, last_slope = step, np.zeros_like(model)
    for _ in range(iterations or MAX_ITERATIONS):
        parts = dict((yield replace(stage, reduce=partial(descend, problem, step))))
        data.record(loss=parts[LOSS])
        before, model = model, problem.model(parts)
        slope = (before - model) / step
        if abs(slope).max() <= tolerance:
            break
        change = last_slope - slope
        curvature = last_step * (last_slope * change).sum()
        last_step, last_slope = step, slope
        step = float(curvature / (change**2).sum()) if curvature > 0 else step
    else:
        if not iterations:
            raise RunFailed("logistic-regression did not converge. Raise alpha, or set iterations.")
    yield Stage(map_batch=partial(finish, problem), source=data)


def describe(numbers: np.ndarray, rows: np.ndarray) -> Pairs:
    x, labels = rows[:, :-1], rows[:, -1]
    if np.iscomplexobj(rows) or (labels % 1).any():
        raise BadInput("logistic-regression needs real rows that end in a whole number, the label.")
    yield "classes", np.unique(labels)
    yield "columns", (len(x), x.mean(axis=0, dtype=float), x.var(axis=0, dtype=float))


def summarise(key: str, values: list[Any]) -> Pairs:
    if key == "classes":
        yield key, np.unique(np.concatenate(values))
    else:
        counts, means, variances = map(np.array, zip(*values, strict=True))  # [chunk, feature]
        mean = np.average(means, 0, counts)
        yield key, (int(counts.sum()), mean, np.average(variances + (means - mean) ** 2, 0, counts))


def gradient(problem: Problem, numbers: np.ndarray, rows: np.ndarray, shared: Shared) -> Pairs:
    """Unlike `@`, einsum adds in one order however many threads there are, so holders agree."""
    model, scales = problem.model(shared), problem.scales[:, None]
    x, is_label = rows[:, :-1] - problem.means, rows[:, -1:] == problem.classes
    scores = np.zeros(is_label.shape)  # [row, class]
    outputs = np.s_[:, -model.shape[1] :]
    scores[outputs] = np.einsum("rf,of->ro", x, (model[:-1] / scales).T.copy()) + model[-1]
    log_p = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    errors = (np.exp(log_p) - is_label)[outputs]
    slope = np.vstack([np.einsum("ro,rf->of", errors, x).T / scales, errors.sum(axis=0)])
    yield LOSS, -float(log_p[is_label].sum())
    yield from enumerate(np.split(slope, problem.cuts))


def descend(problem: Problem, step: float, part: int, sums: list[Any], shared: Shared) -> Pairs:
    model, mean = problem.model(shared), sum(sums) / problem.rows
    if part == LOSS:
        yield LOSS, mean + float((problem.penalties * model**2).sum()) / 2
    else:
        own, penalties = (
            np.split(whole, problem.cuts)[part] for whole in (model, problem.penalties)
        )
        yield part, own - step * (mean + penalties * own)


def finish(problem: Problem, numbers: np.ndarray, rows: np.ndarray, shared: Shared) -> Pairs:
    """Give each class's coefficients and then its intercept, in the columns' own units."""
    if numbers[0] == 0:
        model = problem.model(shared)
        weights = model[:-1] / problem.scales[:, None]
        whole = np.vstack([weights, model[-1] - np.einsum("f,fo->o", problem.means, weights)])
        yield from zip(map(int, problem.classes[-whole.shape[1] :]), whole.T, strict=True)
