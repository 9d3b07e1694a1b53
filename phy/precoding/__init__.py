"""Precoders: from a slot's channel and roles to each sender's weights."""

from typing import TYPE_CHECKING, Any

from phy.lazy import load_export
from phy.plugins import Seam

if TYPE_CHECKING:
    from phy.precoding.precoders import KNOWS, NULLED, WANTS, Roles, precode

__all__ = ["KNOWS", "NULLED", "WANTS", "Roles", "precode"]

PRECODERS = Seam(
    "precoder",
    {"zf": "phy.precoding.precoders", "rzf": "phy.precoding.regularised"},
    needs=("precode",),
)


def __getattr__(name: str) -> Any:
    return load_export(globals(), dict.fromkeys(__all__, "precoders"), name)
