"""Processes that lend their cores to the nodes' map and reduce work."""

import pickle
from contextlib import ExitStack
from functools import lru_cache
from queue import SimpleQueue
from typing import Any

from hcmr_app.mapreduce import user_code
from hcmr_app.mapreduce.stages import AnyStage, is_seeded
from hcmr_app.runtime.nodes.worker import compute_here
from phy.errors import RunFailed
from phy.helper import Helper, HelperEnded
from phy.plugins.shipping import UNPICKLABLE, pickled

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # holders agree even on a list made from a set
    "OPENBLAS_NUM_THREADS": "1",
}


class Pool:
    def __init__(self) -> None:
        self._helpers: list[Helper] = []
        self._idle: SimpleQueue[Helper] = SimpleQueue()
        self._stage: AnyStage | None = None
        self._pickled = b""

    def start(self, size: int) -> None:
        self._helpers += (Helper(environment=_ENVIRONMENT, quiet=False) for _ in range(size))
        for helper in self._helpers:
            helper.open(f"{__name__}:Core")
            self._idle.put(helper)

    def accept(self, stage: AnyStage) -> bool:
        """Take the stage, unless it calls `hash` or cannot leave this process."""
        if stage is not self._stage:
            if is_seeded(stage):
                return False
            try:
                self._stage, self._pickled = stage, pickled(stage)
            except UNPICKLABLE:
                return False
        return True

    def compute(self, stage: AnyStage, method: str, *arguments: Any) -> tuple[Any, float]:
        helper = self._idle.get()
        try:
            reply, code = helper.call("compute", self._pickled, method, *arguments)
        except HelperEnded as error:
            raise RunFailed(
                f"A process that ran the job ended suddenly ({error}): it crashed, or memory ran "
                "out. Try less input, or --set processes=1."
            ) from None
        finally:
            self._idle.put(helper)
        user_code.note(code)
        return reply or compute_here(stage, method, *arguments)

    def close(self) -> None:
        for helper in self._helpers:
            helper.close(kill=True)


class Core:
    """What each of the pool's processes serves."""

    def __init__(self) -> None:
        self._load = lru_cache(1)(pickle.loads)
        self._lifetime = ExitStack()
        self._code = self._lifetime.enter_context(user_code.watching())

    def compute(self, stage: bytes, method: str, *arguments: Any) -> tuple[Any, user_code.Code]:
        try:
            loaded = self._load(stage)
        except Exception:
            return None, {}  # the parent runs a stage that only it can import
        return compute_here(loaded, method, *arguments), self._code
