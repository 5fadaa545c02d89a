"""The linear programme behind check.py's bound.

With n[o] nodes of offer o, holding x[o, k] pods of kind k between them:

    minimise   sum of prices[o] * n[o]
    such that  sum over o of x[o, k] >= demand[k]
               sum over k of x[o, k] * sizes[k, r] <= n[o] * rooms[o, r]   for each resource r
               x[o, k] <= n[o] * (the whole pods of kind k that fit one node of o)

With thousands of kinds, nearly every x is zero and nearly every row of the last sort is slack. So an x joins the
programme only once the duals show that it could lower the cost, and such a row only once a solution breaks it. When
nothing is left to join, the optimum is that of the whole programme.
"""

import highspy
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

TOLERANCE = 1e-9
JOINING_PER_OFFER = 50
PRIMAL_SIMPLEX = 4  # keeps its basis feasible as columns join


class Programme:
    """Rows: one per kind, one per offer and resource, then the caps. Columns: every n, then each x as it joins."""

    def __init__(self, prices: Floats, rooms: Integers, sizes: Integers, demand: Integers) -> None:
        self.offers, self.resources = rooms.shape
        self.kinds = len(sizes)
        # Both are indexed by offer and kind; `shares` also by resource.
        self.shares = sizes / np.maximum(rooms, 1)[:, None]
        self.most = np.where(sizes > 0, rooms[:, None] // np.maximum(sizes, 1), np.inf).min(axis=2)
        self.lp = highspy.Highs()  # type: ignore[no-untyped-call]
        self.lp.silent()
        self.lp.setOptionValue("dual_feasibility_tolerance", TOLERANCE)
        self.lp.setOptionValue("simplex_strategy", PRIMAL_SIMPLEX)
        self.uncapped: dict[int, tuple[int, int]] = {}  # offer and kind, by column
        for pods in demand:
            self.lp.addRow(pods, np.inf, 0, [], [])
        for _ in range(rooms.size):
            self.lp.addRow(-np.inf, 0, 0, [], [])
        for offer, price in enumerate(prices):
            self.lp.addCol(price, 0, np.inf, self.resources, self._room_rows(offer), [-1] * self.resources)

    def _room_rows(self, offer: int) -> list[int]:
        return [self.kinds + offer * self.resources + resource for resource in range(self.resources)]

    def add(self, joining: Mask) -> None:
        for offer, kind in np.argwhere(joining).tolist():
            rows, column = [kind, *self._room_rows(offer)], self.lp.getNumCol()
            self.lp.addCol(0, 0, np.inf, len(rows), rows, [1, *self.shares[offer, kind]])
            self.uncapped[column] = offer, kind

    def add_broken_caps(self) -> bool:
        values = self.lp.getSolution().col_value
        broken = [x for x, (o, k) in self.uncapped.items() if values[x] > values[o] * self.most[o, k] + TOLERANCE]
        for column in broken:
            offer, kind = self.uncapped.pop(column)
            self.lp.addRow(-np.inf, 0, 2, [column, offer], [1, -self.most[offer, kind]])
        return bool(broken)

    def solve(self) -> Floats:
        """Returns what one more pod in each x that has not joined would save."""
        self.lp.run()
        if self.lp.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            raise RuntimeError(f"HiGHS found no bound: {self.lp.getModelStatus()}")
        duals = np.array(self.lp.getSolution().row_dual)
        of_rooms = duals[self.kinds : self.kinds + self.offers * self.resources].reshape(self.offers, -1)
        return np.asarray(duals[: self.kinds] + np.einsum("okr,or->ok", self.shares, of_rooms))


def cheapest_fleet(prices: Floats, rooms: Integers, sizes: Integers, demand: Integers, takes: Mask) -> float:
    """`takes[o, k]` says whether offer o can hold a pod of kind k. Some offer must take each kind."""
    programme = Programme(prices, rooms, sizes, demand)
    alone = np.where(takes, prices[:, None] / np.maximum(programme.most, 1), np.inf)
    joining = np.zeros_like(takes)
    joining[alone.argmin(axis=0), np.arange(len(sizes))] = True
    outside = takes.copy()
    while True:
        programme.add(joining)
        outside &= ~joining
        savings = np.where(outside, programme.solve(), 0)
        joining = np.zeros_like(takes)
        np.put_along_axis(joining, np.argsort(-savings, axis=1)[:, :JOINING_PER_OFFER], True, axis=1)
        joining[savings.argmax(axis=0), np.arange(len(sizes))] = True
        joining &= savings > TOLERANCE
        if not programme.add_broken_caps() and not joining.any():
            return float(programme.lp.getObjectiveValue())
