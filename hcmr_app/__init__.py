"""Coded MapReduce: jobs, placement, map and reduce, experiments and the command line.

>>> import hcmr_app
>>> result = hcmr_app.run("wordcount", ["book.txt"], out="counts", snr=25)  # doctest: +SKIP
"""

from typing import TYPE_CHECKING

import lazy_loader  # type: ignore[import-untyped]

from phy.errors import BadInput, RunFailed

if TYPE_CHECKING:
    from hcmr_app.mapreduce.job import JobInput
    from hcmr_app.mapreduce.stages import ByteStage, Stage
    from hcmr_app.runtime.runner import Result, run

__all__ = ["BadInput", "ByteStage", "JobInput", "Result", "RunFailed", "Stage", "run"]

__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "mapreduce.job": ["JobInput"],
        "mapreduce.stages": ["ByteStage", "Stage"],
        "runtime.runner": ["Result", "run"],
    },
)
