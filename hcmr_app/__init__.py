"""Coded MapReduce: jobs, placement, map and reduce, experiments and the command line.

>>> import hcmr_app
>>> result = hcmr_app.run("wordcount", ["book.txt"], out="counts", snr=25)  # doctest: +SKIP
"""

from typing import TYPE_CHECKING, Any

from phy.errors import BadInput, RunFailed
from phy.lazy import load_export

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
    return load_export(globals(), _HOMES, name)
