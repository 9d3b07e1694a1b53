"""The ways in which a job might be placed on a cluster: a scheme, a t and reduce shares each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from math import inf
from typing import Any, NamedTuple

import numpy as np

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import MAX_PIECES, outline
from hcmr_app.planning.planner import corners_of
from hcmr_app.settings import AUTO, Settings
from mac.schemes import SCHEMES
from mac.schemes.packed import MANY_SLOTS
from mac.schemes.sketches import SKETCHES, Setups
from mac.schemes.work import charge
from phy.arrays import Floats
from phy.errors import BadInput

FAVOURS = np.array([0, 1, 3, 1000])  # reduce shares go as these powers of the nodes' speeds
MANY_NODES, FEW_REDUCERS = 10, (4, 8)  # which need the CSI of far fewer links
WEIGHT_STEPS = 48
QUICK_SCHEMES = "uncoded", "packed", "zf"
T_STEPS = 8  # in each unit of t,
STEPS_UP_TO = 4  # up to here
WHOLE_UP_TO = 12
MENU_S = 0.6e-3  # counted work, for a menu,
OPTION_S = 1e-6  # for each option,
NODE_S = 0.01e-6  # and for each node in it


class Options(NamedTuple):
    """[option] figures."""

    scheme: Floats  # these three are indices into a Menu's lists
    redundancy: Floats
    favour: Floats
    t: Floats
    map_share: Floats  # the last node's time, over the fastest's for the whole input
    reduce_share: Floats  # likewise
    nodes: Floats
    reducers: Floats  # in effect: 1 / Σw²
    lack: Floats  # the share of the intermediate bytes that must be sent
    load: Floats
    chunks: Floats
    slots: Floats  # of a wave
    nulls: Floats  # these three are the scheme's flags, as 0 or 1
    codes: Floats
    plans: Floats

    @property
    def width(self) -> Floats:
        """Give the mean number of listeners in a slot."""
        return np.maximum(self.lack / (self.load + 1e-12), 1)


class Menu:
    """All that the settings leave open."""

    def __init__(
        self, settings: Settings, follows_shares: bool = True, t_steps: int = T_STEPS
    ) -> None:
        """With fewer steps in each unit of t, `auto` also leaves out its slow planners."""
        self.settings, self._steps = settings, t_steps
        self._gathers = follows_shares and settings.waves != 1  # a node's share in one function
        self.cluster = cluster = Cluster.from_settings(settings, least_if_open=True)
        self.speeds = np.array([float(speed) for speed in cluster.speeds])
        self.reduce_speeds = np.where(self.speeds, self.speeds, self.speeds[self.speeds > 0].min())
        self.schemes: list[Any] = [settings.scheme]
        if settings.scheme == AUTO:
            self.schemes = [*SKETCHES] if t_steps == T_STEPS else [*QUICK_SCHEMES]
        self.sketched = all(isinstance(name, str) and name in SKETCHES for name in self.schemes)
        self.redundancies = [cluster.redundancy] if settings.fixes_t else self._redundancies()
        favours = FAVOURS if follows_shares else FAVOURS[[0, -1]]
        if self.speeds.min() == 1:
            favours = FAVOURS[:1]
        if settings.reduce_shares is not None:
            favours = FAVOURS[[-1 if cluster.reduce_shares == "best" else 0]]
        self.weights = np.round(WEIGHT_STEPS * self.speeds ** favours[:, None])  # [favour, node]
        if settings.reduce_shares is None and cluster.nodes > MANY_NODES:
            ranks = np.argsort(np.argsort(-self.speeds, kind="stable"))
            self.weights = np.vstack([self.weights, *(ranks < count for count in FEW_REDUCERS)])
        if not isinstance(cluster.reduce_shares, str):
            self.weights = np.array([cluster.reduce_shares], float)

    def cluster_of(self, redundancy: int, favour: int) -> Cluster:
        cluster, t = self.cluster, self.redundancies[redundancy]
        cluster = cluster if self.settings.fixes_t else cluster.with_redundancy(t)
        if self.settings.reduce_shares is not None or not favour:
            return cluster
        weights = list(map(int, self.weights[favour]))
        return cluster._replace(reduce_shares=tuple(Fraction(w, sum(weights)) for w in weights))

    def options(self) -> Iterator[Options]:
        """Give them all at once if the schemes have sketches, and otherwise a t at a time."""
        if self.sketched:
            yield self._sketched()
            return
        for redundancy in range(len(self.redundancies)):
            rows = []
            for favour in range(len(self.weights)):
                with suppress(BadInput):  # not every scheme serves every cluster
                    rows += self._outlined(redundancy, favour)
            if rows:
                yield Options(*np.array(rows, float).T)

    def _redundancies(self) -> list[Fraction]:
        most = int(np.count_nonzero(self.speeds))
        steps = self._steps if self.sketched else min(self._steps, 4)
        some = {Fraction(count, steps) for count in range(steps, steps * STEPS_UP_TO)}
        some |= {Fraction(count, min(steps, 2)) for count in range(2, 2 * STEPS_UP_TO + 4)}
        whole = {*range(1, WHOLE_UP_TO), most, *(round(WHOLE_UP_TO * 1.2**n) for n in range(32))}
        found = [t for t in sorted(some.union(map(Fraction, whole))) if t <= most]
        found.append(sum(self.cluster.speeds, Fraction()))  # the fastest nodes then map it all
        if not self.sketched:
            found = sorted({*found, *(t for t in corners_of(self.cluster) if t < WHOLE_UP_TO)})
        return found

    def _sketched(self) -> Options:
        t = np.array([float(redundancy) for redundancy in self.redundancies])
        if self.settings.fixes_t:
            shares = np.array([self.cluster.shares], float)
        else:  # all map for equally long, but none more than the whole input
            lengths = np.append(0, np.sort(1 / self.speeds[self.speeds > 0]))
            reached = np.minimum(np.outer(lengths, self.speeds), 1).sum(axis=1)
            shares = np.minimum(np.outer(np.interp(t, reached, lengths), self.speeds), 1)
        redundancy, favour = np.divmod(np.arange(len(t) * len(self.weights)), len(self.weights))
        reduce_shares = self.weights / self.weights.sum(axis=1, keepdims=True)
        setups = Setups(shares[redundancy], reduce_shares[favour], self.settings.max_listeners)
        # A wave takes about a slot for each value.
        reducers = setups.reduce_shares > 0
        values = (reducers * (1 - setups.shares)).sum(axis=1) / reducers.sum(axis=1)
        values *= self.settings.functions or (
            reducers.sum(axis=1) if self._gathers else setups.nodes
        )
        computing = self._computing(setups.shares, setups.reduce_shares)
        table = np.empty((len(Options._fields), len(self.schemes), len(favour)))
        table[1:9] = np.array([redundancy, favour, setups.t, *computing, setups.lack])[:, None]
        for index, name in enumerate(self.schemes):
            load, chunks, matched = SKETCHES[name](setups)
            if len(self.schemes) > 1:  # more chunks than `packed`'s take long to place
                load = np.where(setups.small | (chunks <= setups.packed_chunks), load, inf)
            slots = chunks * values / np.where(chunks * values > MANY_SLOTS, matched, 1)
            table[0, index], table[9:12, index] = index, (load, chunks, slots)
            table[12:, index] = np.array(_flags(name))[:, None]
        charge(MENU_S + table[0].size * (OPTION_S + NODE_S * setups.nodes))
        return Options(*table[:, table[9] < inf])

    def _outlined(self, redundancy: int, favour: int) -> list[Sequence[Any]]:
        (scheme,), cluster = self.schemes, self.cluster_of(redundancy, favour)
        placement = outline(scheme, cluster, self.settings.max_listeners)
        _, load, chunks, pieces, _, sub_phases = placement.outline
        if pieces > MAX_PIECES:
            return []
        shares, reduce_shares = np.array([placement.shares, placement.reduce_shares], float)
        lack, t = reduce_shares @ (1 - shares), placement.redundancy
        slots = sum(sub_phases or ()) or min(
            pieces * load / (lack or 1), chunks * (len(shares) - t)
        )
        slots *= (self.settings.functions or len(shares)) / len(shares)
        computing = self._computing(shares, reduce_shares)
        return [(0, redundancy, favour, t, *computing, lack, load, chunks, slots, *_flags(scheme))]

    def _computing(self, shares: Floats, reduce_shares: Floats) -> tuple[Floats, ...]:
        map_share = (shares / np.maximum(self.speeds, 1e-30)).max(axis=-1)
        reducers = 1 / np.square(reduce_shares).sum(axis=-1)
        nodes = np.full_like(reducers, len(self.speeds))
        return map_share, (reduce_shares / self.reduce_speeds).max(axis=-1), nodes, reducers


def _flags(scheme: Any) -> tuple[bool, bool, bool]:
    plugin = SCHEMES.load(scheme)
    return plugin.get("beamforms", True), plugin.get("codes", True), bool(plugin.get("plan_ahead"))
