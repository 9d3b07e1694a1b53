"""Settings as a figure names them: in words, with their units."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from hcmr_app.experiments.spec import FRACTIONS, PARAMS
from hcmr_app.experiments.table import shown

type Named = tuple[tuple[str, Any], ...]  # the settings that tell a curve or a panel from others

MAX_LABEL = 40  # characters

UNITS = {  # by how a setting's name ends
    "_bytes_per_s": "bytes/s",
    "_s": "s",
    "_hz": "Hz",
    "_db": "dB",
    "_dbc": "dBc",
    "_deg": "°",
    "_ppm": "ppm",
    "_percent": "%",
    "_bps": "bit/s",
    "_samples": "samples",
    "_bytes": "bytes",
    "_bits": "bits",
    "_m": "m",
}
PREFIXED_UNITS = ("s", "Hz", "bit/s")
PREFIXES = {"G": 1e9, "M": 1e6, "k": 1e3, "": 1, "m": 1e-3, "µ": 1e-6, "n": 1e-9}
WORDS = {"snr": "SNR", "evm": "EVM", "iq": "IQ", "dc": "DC", "lo": "LO", "fft": "FFT", "mcs": "MCS"}
NAMED = {
    "snr": ("SNR", "dB"),
    "nodes": ("Nodes K", ""),
    "redundancy": ("Redundancy t", ""),
    "speed_ratio": ("Speed ratio γ2/γ1", ""),
    "gamma1": ("γ1", ""),
    "gamma2": ("γ2", ""),
    "megabytes": ("Input size", "MB"),
    "channel.near_far_db": ("Near-far ratio", "dB"),
    "link.feedback_bits": ("Feedback", "bits for I and for Q"),
}


class Quantity(NamedTuple):
    """A setting in a unit that suits its values."""

    name: str
    unit: str
    scale: float = 1  # the unit, in the setting's own

    @classmethod
    def of(cls, setting: str, values: Iterable[Any] = ()) -> Quantity:
        if setting.startswith(PARAMS):
            return cls(short(setting.partition(".")[2]), "")
        last = setting.rpartition(".")[2]
        ending = next((ending for ending in UNITS if last.endswith(ending)), "")
        words = " ".join(WORDS.get(word, word) for word in last.removesuffix(ending).split("_"))
        name, unit = NAMED.get(setting, (words[:1].upper() + words[1:], UNITS.get(ending, "")))
        largest = max((abs(value) for value in values if is_number(value)), default=0)
        if unit in PREFIXED_UNITS and largest:
            prefix = next((prefix for prefix, size in PREFIXES.items() if largest >= size), "n")
            return cls(name, prefix + unit, PREFIXES[prefix])
        return cls(name, unit)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def scaled(self, value: float) -> float:
        return value if self.scale == 1 else float(f"{value / self.scale:.12g}")


def value_label(setting: str, value: Any) -> str:
    """Say "office", "Delay spread 50 ns" or "K1 = 3"."""
    if setting in ("scheme", "preset", "radio", "mcs", "modulation"):
        return short(value)
    quantity = Quantity.of(setting, [value])
    if is_number(value):
        unit = quantity.unit.partition(" ")[0]
        number = Fraction(value).limit_denominator(1000) if setting in FRACTIONS else None
        text = f"{quantity.scaled(value):g}" if number is None else number
        return f"{quantity.name} {text} {unit}" if unit else f"{quantity.name} = {text}"
    return f"{quantity.name} = {short(shown(value))}"


def label_of(named: Named, labels: Mapping[str, str] | None = None) -> str:
    """Name a curve. A user's `labels` replace the whole name, or a part of it or its value."""
    labels = labels or {}
    parts = {value_label(setting, value): shown(value) for setting, value in named}
    own = ", ".join(labels.get(part, labels.get(value, part)) for part, value in parts.items())
    return labels.get(", ".join(parts) or "default", own or "default")


def short(text: str) -> str:
    """Fit users' text on a line."""
    text = "".join(character if character.isprintable() else " " for character in text)
    half = MAX_LABEL // 2
    return text if len(text) <= MAX_LABEL else f"{text[:half]}…{text[-half:]}"


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
