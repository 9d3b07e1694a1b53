"""Coded MapReduce: jobs, placement, map and reduce, experiments and the command line.

>>> import hcmr_app
>>> result = hcmr_app.run("wordcount", ["book.txt"], out="counts", snr=25)  # doctest: +SKIP
"""

from typing import TYPE_CHECKING, Any

from phy.errors import BadInput, RunFailed
from phy.lazy import load_export

if TYPE_CHECKING:
    from hcmr_app.mapreduce.job import JobInput
    from hcmr_app.mapreduce.stages import ByteStage, Stage
    from hcmr_app.runtime.runner import Result, run

__all__ = ["BadInput", "ByteStage", "JobInput", "Result", "RunFailed", "Stage", "run"]

_HOMES = {
    "ByteStage": "mapreduce.stages",
    "JobInput": "mapreduce.job",
    "Result": "runtime.runner",
    "Stage": "mapreduce.stages",
    "run": "runtime.runner",
}


def __getattr__(name: str) -> Any:
    return load_export(globals(), _HOMES, name)
