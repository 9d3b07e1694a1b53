"""A user's own channel: the gains and delays of paths, in a NumPy or MATLAB file."""

import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from phy.arrays import Floats
from phy.errors import BadInput
from phy.radio.channel.interpolation import SIGNAL_EDGE
from phy.radio.channel.link import Link, SeriesLink, fixed_link, path_response
from phy.radio.measured import MAX_ANTENNAS
from phy.radio.settings import MAX_DELAY_SAMPLES

MAX_FILE_BYTES = 2 * 10**9
_NAMES = ("gains", "delays_s", "interval_s")
_LEAST_DELAY_S, _MOST_DELAY_S = 1e-12, 1.0  # from a third of a millimetre nearly to the Moon
_BAND = np.linspace(-SIGNAL_EDGE, SIGNAL_EDGE, 57)
_POWER_SNAPSHOTS = 32  # at most, evenly spaced, over which drifting paths' power is averaged
_WITHIN_PAIR = (0, 3, 4, 5)  # the axes but sender and listener

type Links = dict[tuple[int, int, int, int], Link]  # by sender, listener, and antennas from 0


@dataclass(frozen=True, eq=False)
class ChannelFile:
    name: str
    gains: np.ndarray  # [snapshot, sender, listener, antenna, antenna, path]; the diagonal is 0
    delays_s: Floats  # likewise, or with one snapshot
    interval_s: float  # 0 if there is one snapshot
    _known_links: dict[tuple[float, int], Links] = field(default_factory=dict)

    @property
    def node_count(self) -> int:
        return self.gains.shape[1]

    @cached_property
    def antennas(self) -> tuple[int, ...]:
        """[node]. Last antennas that neither send nor hear anything are padding."""
        used = self.gains.any(axis=(0, 2, 4, 5)) | self.gains.any(axis=(0, 1, 3, 5))
        return tuple(int(np.flatnonzero(row).max(initial=0)) + 1 for row in used)

    def links(self, rate_hz: float, width: int) -> Links:
        """Scaled so that the mean power in the signal's band between two nodes' antennas is 1."""
        if (rate_hz, width) not in self._known_links:
            self._known_links[rate_hz, width] = self._links(rate_hz, width)
        return self._known_links[rate_hz, width]

    def _links(self, rate_hz: float, width: int) -> Links:
        delays, counts = self.delays_s * rate_hz, self.antennas
        if (spread := np.ptp(delays, axis=_WITHIN_PAIR).max()) > MAX_DELAY_SAMPLES:
            raise BadInput(
                f"a link's delays_s in {self.name} lie {spread / rate_hz:g} s apart, over the limit"
                f" of {MAX_DELAY_SAMPLES} samples: their unit is seconds, so write 50 ns as 50e-9"
            )
        pairs = permutations(range(self.node_count), 2)
        keys = [(i, j, *ends) for i, j in pairs for ends in np.ndindex(counts[i], counts[j])]
        powers = [_band_power(delays[:, *key], self.gains[:, *key]) for key in keys]
        power = np.average(powers, weights=[1 / (counts[i] * counts[j]) for i, j, *_ in keys])
        links: Links = {}
        for i, j, a, b in keys:
            gains = self.gains[:, i, j, a, b] / np.sqrt(power)
            links[i + 1, j + 1, a, b] = (
                SeriesLink(delays[:, i, j, a, b], gains, self.interval_s * rate_hz, width)
                if self.interval_s
                else fixed_link(delays[0, i, j, a, b], gains[0], width)
            )
        return links


def _band_power(delays: Floats, gains: np.ndarray) -> float:
    if len(delays) == 1:
        turns = path_response(_BAND, delays[0], np.eye(gains.shape[1]))
        return np.vdot(gains, gains @ (turns.T @ turns.conj())).real / (len(gains) * len(_BAND))
    some = slice(None, None, -(-len(gains) // _POWER_SNAPSHOTS))
    responses = [path_response(_BAND, *one) for one in zip(delays[some], gains[some], strict=True)]
    return float(np.mean(np.abs(responses) ** 2))


def load_channel_file(path: str | Path) -> ChannelFile:
    """Read and check an `.npz` or `.mat` file. docs/channels.md gives its form."""
    file = Path(path).expanduser()
    try:
        status = file.stat()
        if status.st_size > MAX_FILE_BYTES:
            raise ValueError("it is over the limit of 2 GB; save fewer snapshots or paths")
        return _load(file, (file.resolve(), status.st_mtime_ns, status.st_size))
    except OSError as error:
        if error.strerror:
            raise BadInput(f"cannot read {file} ({error.strerror}): check its name") from None
        raise BadInput(f"cannot use {file}: it is damaged ({error}); save it again") from None
    except ValueError as error:
        raise BadInput(f"cannot use {file}: {error}") from None


@lru_cache(maxsize=1)  # a frame error rate draws a scenario for every frame
def _load(file: Path, _version: object) -> ChannelFile:
    arrays = _read_npz(file) if file.suffix.lower() == ".npz" else _read_mat(file)
    if "interval_s" in arrays and not arrays["interval_s"].size:  # as in a still QuaDRiGa layout
        del arrays["interval_s"]
    for name in _NAMES[:2]:
        if name not in arrays:
            held = ", ".join(list(arrays)[:8]) or "nothing"
            raise ValueError(f"it holds {held} but no {name}; save gains and delays_s by name")
    for name in arrays.keys() & _NAMES:
        kinds = "iufc" if name == "gains" else "iuf"
        if arrays[name].dtype.kind not in kinds or not arrays[name].size:
            kind = "numbers" if name == "gains" else "real numbers"
            raise ValueError(f"{name} must be one plain array of {kind}")
    gains, delays_s = _shaped(arrays["gains"], arrays["delays_s"], "interval_s" in arrays)
    interval_s = _interval_s(arrays.get("interval_s")) if len(gains) > 1 else 0.0
    gains = gains.astype(complex)
    gains[:, np.eye(gains.shape[1], dtype=bool)] = 0
    _check_finite("gains", gains)
    if not gains.any():
        raise ValueError("every gain between two nodes is 0")
    gains /= np.abs(gains).max()
    return ChannelFile(str(file), gains, _checked_delays(delays_s, gains), interval_s)


def _read_npz(file: Path) -> dict[str, np.ndarray]:
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as saved:
            return {name: saved[name] if name in _NAMES else np.empty(0) for name in saved}
    except zipfile.BadZipFile, zlib.error, EOFError:
        raise ValueError("it is not a whole .npz file; write it with numpy.savez") from None
    except ValueError:
        raise ValueError("it holds Python objects; pad links with paths of gain 0") from None


def _read_mat(file: Path) -> dict[str, np.ndarray]:
    from scipy.io import matlab

    try:
        with file.open("rb") as stream:
            if matlab.matfile_version(stream)[0] == 2:
                return _read_hdf5_mat(file)
            saved = matlab.loadmat(stream)
    except ValueError, IndexError, TypeError, zlib.error, matlab.MatReadError:
        raise ValueError("it is not a whole MATLAB file; write it with save -v7") from None
    return {name: np.asarray(value) for name, value in saved.items() if name[0] != "_"}


def _read_hdf5_mat(file: Path) -> dict[str, np.ndarray]:
    """Version 7.3 stores axes in reverse, a complex number as a pair, and text as integers."""
    import h5py  # type: ignore[import-untyped]

    arrays = {}
    with h5py.File(file) as saved:
        for name, item in saved.items():
            empty, kind = item.attrs.get("MATLAB_empty"), item.attrs.get("MATLAB_class")
            wanted = name in _NAMES and isinstance(item, h5py.Dataset) and kind != b"char"
            value: Any = np.transpose(item[()]) if wanted and not empty else np.empty(0)
            arrays[name] = value["real"] + 1j * value["imag"] if value.dtype.names else value
    return arrays


def _shaped(gains: np.ndarray, delays_s: Floats, timed: bool) -> tuple[np.ndarray, Floats]:
    """Give both all six axes. MATLAB has no vectors, and drops a last axis of length 1."""
    given = gains.shape
    if timed and gains.ndim in (3, 5) and delays_s.shape == given and len({*given[:3]}) == 1:
        raise ValueError(
            f"gains of {given} could be one snapshot or one path; drop interval_s, or add a path"
            " of gain 0"
        )
    nodes = given[1:3] if timed else given[:2]
    if _lacks_path_axis(given, delays_s.size == 1 or delays_s.shape == nodes, timed):
        gains = gains[..., None]
        is_each_links = delays_s.shape in (given, given[1:], given[:2], nodes)
        delays_s = delays_s[..., None] if is_each_links else delays_s
    gains = gains[None] if gains.ndim in (3, 5) else gains
    stored = gains.shape  # with time in front
    gains = gains[:, :, :, None, None] if gains.ndim == 4 else gains
    if gains.ndim != 6 or not 2 <= gains.shape[1] == gains.shape[2]:
        raise ValueError(
            f"gains has the shape {given}; it must be [sender, listener, path] or [sender,"
            " listener, sender's antenna, listener's antenna, path], with or without time in"
            " front, and with every node as both a sender and a listener"
        )
    if not gains.shape[3] == gains.shape[4] <= MAX_ANTENNAS:
        raise ValueError(
            f"gains of {given} has {gains.shape[3]} antennas to send and {gains.shape[4]} to hear;"
            f" give both ends the same 1 to {MAX_ANTENNAS}, and pad a node that has fewer with 0"
        )
    paths, shared = stored[-1], (*stored[:3], stored[-1])  # by a pair of nodes' antennas
    if delays_s.size == paths == max(delays_s.shape, default=1):
        delays_s = delays_s.reshape(1, 1, 1, 1, 1, paths)
    elif delays_s.shape in (shared, shared[1:], (1, *shared[1:])):
        delays_s = delays_s.reshape(-1, *stored[1:3], 1, 1, paths)
    elif delays_s.shape in (stored, stored[1:], (1, *stored[1:])):
        delays_s = delays_s.reshape(-1, *stored[1:])
    else:
        raise ValueError(
            f"delays_s has the shape {delays_s.shape}; with gains of {given}, whose last axis is"
            f" the path, it must be ({paths},) or {shared[1:]}"
        )
    return gains, np.broadcast_to(delays_s, (len(delays_s), *gains.shape[1:]))


def _lacks_path_axis(shape: tuple[int, ...], has_one_delay: bool, timed: bool) -> bool:
    match shape:
        case (_, _):
            return True
        case (first, second, _):
            return timed and (has_one_delay or first != second)
        case (senders, listeners, third, last):
            is_no_series = third != listeners or (has_one_delay and last > 1)
            return not timed and senders == listeners and third == last and is_no_series
        case (_, senders, listeners, _, _):
            return timed and senders == listeners
    return False


def _interval_s(stored: np.ndarray | None) -> float:
    if stored is None or stored.size != 1 or not 0 < stored.item() < np.inf:
        raise ValueError("a series needs interval_s, one positive number of seconds")
    return float(stored.item())


def _checked_delays(delays_s: Floats, gains: np.ndarray) -> Floats:
    """A path of gain 0 is padding, whose delay means nothing: Sionna writes -1."""
    if (delays_s == delays_s[:1]).all():
        delays_s = delays_s[:1]
    used = gains != 0 if len(delays_s) > 1 else gains.any(axis=0, keepdims=True)
    _check_finite("delays_s", np.where(used, delays_s, 0))
    least, most = delays_s[used].min(), delays_s[used].max()
    if least < 0:
        raise ValueError(f"delays_s has the negative delay {least:g}; subtract it from them all")
    if most and not _LEAST_DELAY_S <= most <= _MOST_DELAY_S:
        raise ValueError(f"delays_s reaches {most:g}; its unit is seconds, as in 50e-9")
    earliest = np.where(used, delays_s, most).min(axis=_WITHIN_PAIR, keepdims=True)
    earliest = np.where(used.any(axis=_WITHIN_PAIR, keepdims=True), earliest, least)
    return np.where(used, delays_s, earliest).astype(float)


def _check_finite(name: str, values: np.ndarray) -> None:
    if len(places := np.argwhere(~np.isfinite(values))):
        snapshot, sender, listener, *_, path = places[0] + 1
        raise ValueError(
            f"{name} is NaN or infinite from node {sender} to node {listener}, in path {path} of"
            f" snapshot {snapshot}; give a missing path the gain 0"
        )
