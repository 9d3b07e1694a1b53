"""Precoders: from a slot's channel and roles to each sender's weights."""

from typing import TYPE_CHECKING

import lazy_loader  # type: ignore[import-untyped]

from phy.plugins import Seam

if TYPE_CHECKING:
    from phy.precoding.precoders import KNOWS, NULLED, WANTS, Roles, precode

__all__ = ["KNOWS", "NULLED", "WANTS", "Roles", "precode"]

PRECODERS = Seam(
    "precoder",
    {"zf": "phy.precoding.precoders", "rzf": "phy.precoding.regularised"},
    needs=("precode",),
)

__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs={"precoders": __all__})
