"""Linear programmes that are solved again and again, each time from the last basis."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, chain

import highspy
import numpy as np
from numpy.typing import ArrayLike

from mac.schemes.work import charge
from phy.arrays import Floats
from phy.errors import RunFailed

type Column = Mapping[int, float | Fraction]  # entries by row

PRIMAL_SIMPLEX = 4  # new columns and new costs both leave the last solution feasible
DUAL_SIMPLEX = 1  # new bounds leave it optimal
SET_UP_S = 300e-6  # counted work, for each programme,
SOLVE_S = 140e-6  # for each solve,
ENTRY_S = 0.22e-6  # for each entry of the matrix in it,
PIVOT_ENTRY_S = 0.007e-6  # and for each entry in each pivot
NEGLIGIBLE = 1e-9
TIGHT = 1e-9


class Solver:
    """Minimise costs·x, with least <= A·x <= most and x >= 0, by HiGHS."""

    def __init__(self, least: list[float], most: list[float]) -> None:
        charge(SET_UP_S)
        self._highs = highspy.Highs()
        for option, value in ("output_flag", False), ("threads", 1), ("presolve", "off"):
            self._highs.setOptionValue(option, value)
        self._highs.addRows(len(least), least, most, 0, [0] * len(least), [], [])

    def add(self, columns: Sequence[Column], costs: ArrayLike) -> None:
        count = len(columns)
        *starts, entry_count = accumulate(map(len, columns), initial=0)
        rows = np.fromiter(chain.from_iterable(columns), np.int32)
        entries = np.fromiter(chain.from_iterable(column.values() for column in columns), float)
        bounds = np.zeros(count), np.full(count, np.inf)
        self._highs.addCols(
            count, np.asarray(costs, float), *bounds, entry_count, starts, rows, entries
        )

    def set_costs(self, costs: Floats) -> None:
        self._highs.changeColsCost(
            len(costs), np.arange(len(costs), dtype=np.int32), costs.tolist()
        )

    def set_least(self, least: Floats) -> None:
        rows = np.arange(len(least), dtype=np.int32)
        most = np.full(len(rows), np.inf)
        self._highs.changeRowsBounds(len(rows), rows, least, most)  # type: ignore[attr-defined]
        self._highs.setOptionValue("simplex_strategy", DUAL_SIMPLEX)

    def set_most(self, row: int, most: float) -> None:
        self._highs.changeRowBounds(row, -np.inf, most)

    def solve(self, afresh: bool = False) -> tuple[Floats, Floats]:
        """Give x, [column], and the dual prices, [row]. Interior points are quicker afresh."""
        self._highs.setOptionValue("solver", "ipm" if afresh else "simplex")
        # A thread's first solve fixes how many threads its later ones must ask for, until a reset.
        highspy.Highs.resetGlobalScheduler(True)
        try:
            self._highs.run()
        finally:
            highspy.Highs.resetGlobalScheduler(True)
        _, pivots = self._highs.getInfoValue("simplex_iteration_count")
        charge(SOLVE_S + self._highs.getNumNz() * (ENTRY_S + PIVOT_ENTRY_S * pivots))
        if (status := self._highs.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
            raise RunFailed(
                f"HiGHS could not solve a scheme's programme ({status.name}). Use --scheme packed."
            )
        self._highs.setOptionValue("simplex_strategy", PRIMAL_SIMPLEX)
        solution = self._highs.getSolution()
        x = np.array(solution.col_value)
        return np.where(x > NEGLIGIBLE, x, 0), np.array(solution.row_dual)


def exact_vertex(
    columns: Sequence[Column], bounds: Sequence[Fraction], x: Floats
) -> list[Fraction]:
    """Solve, in fractions, the rows that `x` meets with equality, for its entries above 0.

    The first rows have the given bounds, and the others 0. This is sparse Gaussian elimination.
    """
    constant = len(x)  # the key of a row's constant term, whose variable is 1
    guess = np.append(x, 1.0)
    rows = {row: {constant: -bound} for row, bound in enumerate(bounds) if bound}
    for column in np.flatnonzero(x).tolist():
        for row, entry in columns[column].items():
            rows.setdefault(row, {})[column] = Fraction(entry)
    waiting = [
        row for row in rows.values() if abs(sum(guess[at] * float(row[at]) for at in row)) < TIGHT
    ]
    solved = []
    while waiting := [row for row in waiting if row.keys() - {constant}]:
        shortest = waiting.pop(min(range(len(waiting)), key=lambda at: len(waiting[at])))
        pivot = max(shortest.keys() - {constant})
        scale = -shortest.pop(pivot)
        solved.append((pivot, terms := {at: entry / scale for at, entry in shortest.items()}))
        for other in waiting:
            if factor := other.pop(pivot, None):
                for at, entry in terms.items():
                    if total := other.pop(at, 0) + factor * entry:
                        other[at] = total
    zero = Fraction()
    exact = [Fraction(value).limit_denominator() if value else zero for value in guess.tolist()]
    for pivot, terms in reversed(solved):
        exact[pivot] = sum((entry * exact[at] for at, entry in terms.items()), zero)
    return exact[:constant]
