"""One round of map and reduce: from a chunk to bytes for each function, and from those to output.

A node runs these methods, and the shuffle carries their bytes without looking inside.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, repeat
from typing import Any, ClassVar

import numpy as np

from hcmr_app.inputs.datasets import Chunk, Dataset, Lines, Pairs, RowChunk
from hcmr_app.mapreduce.shared import NOTHING_SHARED, Shared
from hcmr_app.mapreduce.unseeded import unseeded
from hcmr_app.mapreduce.user_code import reached
from hcmr_app.storage.parts import render_pairs
from hcmr_app.values.codec import (
    ORDERED_KINDS,
    Buffer,
    Pair,
    decode_column,
    decode_columns,
    encode_columns,
    sort_canonically,
)
from hcmr_app.values.job_errors import JobError, blame, brief
from hcmr_app.values.keys import (
    Groups,
    add_pairs,
    as_pair,
    as_pairs,
    canonical_order,
    hash_keys,
    hash_partition,
    holds_nan,
    joined_pairs,
    sort_by_key,
    sort_values,
    with_one_nan,
)
from hcmr_app.values.kinds import SCALARS, Boxed, introduce, is_named_tuple, snapshot, unbox
from hcmr_app.values.parameters import further_arguments
from phy.arrays import Indices

type PairFunction = Callable[..., Iterable[Pair] | Mapping]

HOOKS = ("map", "reduce", "combine", "partition", "map_batch")
HOOK_ARGUMENTS = 2  # any further ones are the job's parameters, or SHARED
SHARED = "shared"


def _pass_record(key: Any, value: Any) -> Iterator[Pair]:
    yield key, value


def _pass_values(key: Any, values: list[Any]) -> Iterator[Pair]:
    for value in values:
        yield key, value


@dataclass(frozen=True)
class Stage:
    """A round on keys and values. `map` and `reduce` pass their input on if left out.

    `source` is the job's input, or what an earlier `yield` gave back, to be mapped where it lies.
    `share` sends the output to every node, where functions get it as their argument `shared`.
    """

    map: PairFunction = _pass_record
    reduce: PairFunction = _pass_values
    _: KW_ONLY
    combine: PairFunction | None = None
    partition: Callable[..., int] | None = None
    map_batch: PairFunction | None = None
    source: Any = field(default=None, repr=False)
    share: bool = False

    def hooks(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in HOOKS if getattr(self, name)}

    def __getstate__(self) -> dict[str, Any]:
        """Give what is sent to nodes, and what a checkpoint knows the stage by."""
        state = {name: getattr(self, name) for name in HOOKS}
        return state | {"share": True} if self.share else state

    @cached_property
    def _sharing_hooks(self) -> dict[str, Any]:
        return {name: hook for name, hook in self.hooks().items() if _takes_shared(hook)}

    @cached_property
    def _named_tuples(self) -> list[type]:
        return list(filter(is_named_tuple, reached(*self.hooks().values())))

    def _introduce_classes(self) -> None:
        """Have named tuples decoded as the very classes that this stage's functions know."""
        for kind in self._named_tuples:
            introduce(kind)

    @contextmanager
    def _given(self, shared: Shared) -> Iterator[Stage]:
        self._introduce_classes()
        hooks: dict[str, Any] = {
            name: partial(hook, shared=shared.view) for name, hook in self._sharing_hooks.items()
        }
        yield replace(self, **hooks) if hooks else self
        shared.check_unchanged()

    def map_chunk(
        self, chunk: Chunk, shares: Sequence[float], shared: Shared = NOTHING_SHARED
    ) -> list[bytes]:
        """Give the chunk's intermediate value for each reduce function."""
        with self._given(shared) as stage:
            return stage._map_chunk(chunk, shares)

    def reduce_function(
        self, intermediate: Sequence[Buffer], shared: Shared = NOTHING_SHARED
    ) -> bytes:
        """Reduce one function's intermediate values, one from each chunk, to encoded pairs.

        Under the job's own `partition`, a third column lists the keys that came, for `check`.
        """
        with self._given(shared) as stage:
            return stage._reduce_function(intermediate)

    def _map_chunk(self, chunk: Chunk, shares: Sequence[float]) -> list[bytes]:
        mapped = self._map(chunk)
        if self.combine:
            mapped = self._combine(self.combine, mapped)
        with blame("combine" if self.combine else "map", None):
            keys = list(mapped)
            hashes = hash_keys(keys)
            order = canonical_order(keys, hashes)
            if self.partition:
                functions = _partition(self.partition, keys, len(shares))
                order = order[np.argsort(functions[order], kind="stable")]
            else:
                functions = hash_partition(hashes[order], shares)  # which ascend with the hashes
            stops = np.cumsum(np.bincount(functions, minlength=len(shares)))
            key_array = np.fromiter(keys, object, len(keys))
            value_array = np.fromiter(mapped.values(), object, len(keys))
            lay_out = _encode_groups if isinstance(mapped, defaultdict) else _encode_singles
            return [
                lay_out(key_array[part].tolist(), value_array[part].tolist()) if len(part) else b""
                for part in np.split(order, stops[:-1])
            ]

    def _reduce_function(self, intermediate: Sequence[Buffer]) -> bytes:
        groups: Groups = defaultdict(list)
        kinds: set[type] = set()
        for data in filter(len, intermediate):
            keys, counts, values = decode_columns(data)
            kinds.update(map(type, values))
            if counts:
                stops = np.cumsum(counts).tolist()
                for key, count, stop in zip(keys, counts, stops, strict=True):
                    groups[key] += values[stop - count : stop]
            else:
                for key, value in zip(keys, values, strict=True):
                    groups[key].append(value)
        groups = with_one_nan(groups)
        pairs: list[Pair] = []
        sort = list.sort if kinds in ORDERED_KINDS else sort_values
        with blame("reduce", self.reduce, lambda: _show_group(key, values)):
            for key, values in groups.items():
                if len(values) > 1:
                    sort(values)
                for pair in as_pairs(self.reduce(unbox(key), values)):
                    first, second = pair if type(pair) is tuple else as_pair(pair)
                    plain = type(first) in SCALARS and type(second) in SCALARS
                    pairs.append((first, second) if plain else (snapshot(first), snapshot(second)))
        with blame("reduce", None):
            sort_by_key(pairs)
            came = [list(groups)] if self.partition else []
            return encode_columns([key for key, _ in pairs], [value for _, value in pairs], *came)

    def check(self, outputs: Sequence[bytes]) -> None:
        """Refuse a key that `partition` sent to several functions, or that is shared twice."""
        if self.partition and (split := _repeated(outputs, column=2)):
            key, functions = split
            raise JobError(
                f"The job's partition sent the key {brief(key)} to parts {functions[0]} "
                f"and {functions[1]}. It must depend on the key alone, in every process; "
                "for text, use zlib.crc32(key.encode()) % count."
            )
        if self.share and (twice := _repeated(outputs, column=0)):
            raise JobError(
                f"The job shares {len(twice[1])} values for the key {brief(twice[0])}, but "
                "`shared` has one for each key. Have reduce yield each key once."
            )

    def read(self, outputs: Sequence[bytes]) -> list[Pair]:
        """Join the functions' outputs, sorted by key."""
        self._introduce_classes()
        return joined_pairs(outputs)

    def as_input(self, outputs: Sequence[bytes]) -> Dataset:
        return Pairs(self.read(outputs), sum(map(len, outputs)))

    @staticmethod
    def render(output: bytes) -> bytes:
        return render_pairs(*decode_columns(output)[:2])

    def _map(self, chunk: Chunk) -> Mapping[Any, Any]:
        """Give Groups, or map_batch's own dict, which has one value for each key."""
        keys, values = chunk.records()
        groups: Groups = defaultdict(list)
        if isinstance(chunk, RowChunk):
            if not len(values):  # most of NumPy's reductions fail on no rows
                return groups
            keys = keys if self.map_batch else chunk.numbers.tolist()
        if self.map_batch:
            with blame("map_batch", self.map_batch):
                batch = self.map_batch(keys, values)
                if isinstance(batch, Mapping) and not holds_nan(list(batch)):
                    return dict(batch) if isinstance(batch, defaultdict) else batch
                add_pairs(groups, as_pairs(batch))
            return with_one_nan(groups)
        with blame("map", self.map, lambda: f"The record was {chunk.locate(key)}: {brief(value)}"):
            for key, value in zip(keys, values, strict=True):
                add_pairs(groups, as_pairs(self.map(key, value)))
        return with_one_nan(groups)

    @staticmethod
    def _combine(combine: PairFunction, mapped: Mapping[Any, Any]) -> Groups:
        combined: Groups = defaultdict(list)
        if not isinstance(mapped, defaultdict):
            mapped = {key: [value] for key, value in mapped.items()}
        with blame("map", None):
            sort_canonically(mapped.values())  # which settles ties, such as 0.0 and -0.0
        with blame("combine", combine, lambda: _show_group(key, values)):
            for key, values in mapped.items():
                sort_values(values)
                add_pairs(combined, as_pairs(combine(unbox(key), values)))
        return with_one_nan(combined)


def _takes_shared(hook: Callable[..., Any]) -> bool:
    try:
        argument = further_arguments(hook, HOOK_ARGUMENTS)[SHARED]
    except KeyError, TypeError, ValueError:  # the others from what has no signature
        return False
    return argument.default is argument.empty


def _repeated(outputs: Sequence[bytes], column: int) -> tuple[Any, list[int]] | None:
    """Find a key that is in a column of the outputs more than once, and in which of them."""
    found: Groups = defaultdict(list)
    for function, output in enumerate(outputs):
        add_pairs(found, zip(decode_column(output, column), repeat(function)))
    repeated = (item for item in with_one_nan(found).items() if len(item[1]) > 1)
    return next(((unbox(key), functions) for key, functions in repeated), None)


def _partition(partition: Callable[[Any, int], int], keys: list[Any], count: int) -> Indices:
    functions = np.empty(len(keys), np.intp)
    with (
        unseeded(partition),
        blame("partition", partition, lambda: f"The key was {brief(unbox(key))}"),
    ):
        for index, key in enumerate(keys):
            function = operator.index(partition(unbox(key), count))
            if not 0 <= function < count:
                raise IndexError(f"{function} for a count of {count}")
            functions[index] = function
    return functions


def _encode_groups(keys: list[Any], groups: list[list[Any]]) -> bytes:
    """Lay out keys, their counts of values (left out if all are 1), and all the values."""
    counts = list(map(len, groups))
    sort_canonically(groups)
    return encode_columns(
        keys, counts if max(counts) > 1 else [], list(chain.from_iterable(groups))
    )


def _encode_singles(keys: list[Any], values: list[Any]) -> bytes:
    return encode_columns(keys, [], values)


def _show_group(key: Any, values: Any) -> str:
    return f"The key was {brief(unbox(key))}, with the values {brief(values)}"


@dataclass(frozen=True)
class ByteStage:
    """A round on raw lines, for jobs that lay out their own intermediate values.

    `split` turns a chunk's lines into bytes for each reduce function. `merge` turns one
    function's bytes, from each chunk in turn, into its part file.
    """

    split: Callable[[list[Any]], Sequence[bytes]]
    merge: Callable[[Iterable[bytes]], bytes]
    share: ClassVar[bool] = False

    def hooks(self) -> dict[str, Any]:
        return vars(self)

    def map_chunk(
        self, chunk: Chunk, shares: Sequence[float], shared: Shared = NOTHING_SHARED
    ) -> list[bytes]:
        _, values = chunk.records()
        with blame("split", self.split):
            pieces = list(self.split(values))
            if len(pieces) != len(shares) or any(type(piece) is not bytes for piece in pieces):
                raise TypeError(f"{brief(pieces)} for {len(shares)} functions")
        return pieces

    def reduce_function(
        self, intermediate: Sequence[Buffer], shared: Shared = NOTHING_SHARED
    ) -> bytes:
        with blame("merge", self.merge):
            output = self.merge(map(bytes, intermediate))
            if type(output) is not bytes:
                raise TypeError(brief(output))
        return output

    def check(self, outputs: Sequence[bytes]) -> None:
        """There are no keys to check."""

    @classmethod
    def read(cls, outputs: Sequence[bytes]) -> list[Pair]:
        """Give the output's lines as keys, in order, with None for values."""
        return [(line, None) for line in cls.as_input(outputs).whole().records()[1]]

    @staticmethod
    def as_input(outputs: Sequence[bytes]) -> Dataset:
        lines = Lines("bytes")
        for function, output in enumerate(outputs):
            lines.append(f"part {function}", [output])
        return lines

    @staticmethod
    def render(output: bytes) -> bytes:
        return output


AnyStage = Stage | ByteStage


def is_seeded(stage: AnyStage) -> bool:
    """Whether what a stage gives may depend on its process, because it calls Python's `hash`."""
    hooks = (hook for name, hook in stage.hooks().items() if name != "partition")
    return any(item is hash for item in reached(*hooks))


def places_keys_as_first_release(stage: AnyStage, dataset: Dataset) -> bool:
    """Whether what 0.1.0 reduced still holds. It ran two hooks wrongly, and split some keys."""
    if isinstance(stage, ByteStage):
        return True
    if stage.partition or stage.combine:
        return False
    keys = list(stage._map(dataset.whole()))
    while tuples := [key for key in keys if isinstance(key, tuple | frozenset)]:
        keys = [key for key in keys if not isinstance(key, tuple | frozenset)]
        keys += chain.from_iterable(tuples)
    return not any(isinstance(key, Boxed | np.datetime64) for key in keys)
