"""Stages' datasets, and which nodes keep which parts of those that stay."""

from collections import defaultdict
from itertools import count
from weakref import WeakKeyDictionary

from hcmr_app.inputs.datasets import Dataset

type Keepers = defaultdict[int, set[int]]  # nodes, by part


class Source:
    """A stage's dataset. It has a `key`, under which nodes keep their parts, if it stays."""

    def __init__(self, dataset: Dataset, key: int | None, keepers: Keepers) -> None:
        self.dataset, self.key, self.keepers = dataset, key, keepers
        self.placed_share = 0.0  # of the dataset, that this stage had to hand out

    def place(self, part: int, share: float, nodes: set[int]) -> set[int]:
        """Give those of the nodes to which a part must be handed."""
        new_nodes = nodes - self.keepers[part]
        self.keepers[part] |= nodes if self.key is not None else set()
        self.placed_share += share * bool(new_nodes)
        return new_nodes


class Sources:
    """A dataset stays on the nodes for as long as the job can name it."""

    def __init__(self) -> None:
        self._staying = WeakKeyDictionary[Dataset, tuple[int, Keepers]]()
        self._keys = count()

    def source(self, dataset: Dataset, stays: bool) -> Source:
        if stays and dataset not in self._staying:
            self._staying[dataset] = next(self._keys), defaultdict(set)
        return Source(dataset, *self._staying.get(dataset, (None, defaultdict(set))))

    def keys(self) -> set[int]:
        return {key for key, _ in self._staying.values()}
