"""Coded MapReduce: jobs, placement, map and reduce, experiments and the command line.

>>> import hcmr_app
>>> result = hcmr_app.run("wordcount", ["book.txt"], out="counts", snr=25)  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from phy.errors import BadInput, RunFailed

if TYPE_CHECKING:
    from hcmr_app.job import JobInput
    from hcmr_app.runner import Result, run
    from hcmr_app.stages import ByteStage, Stage

__all__ = ["BadInput", "ByteStage", "JobInput", "Result", "RunFailed", "Stage", "run"]

_HOMES = {
    "ByteStage": "stages",
    "JobInput": "job",
    "Result": "runner",
    "Stage": "stages",
    "run": "runner",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without NumPy."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
