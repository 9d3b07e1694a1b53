"""The blocks that a user's file gives each node, running in a GNU Radio process."""

from collections.abc import Mapping, Sized
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.radio.gnuradio import FLOWGRAPHS
from phy.radio.gnuradio.flowgraph import Flowgraph


class GnuRadioChains:
    """`Chains` from a .py or .grc file. What goes wrong before the run is bad input."""

    def __init__(
        self,
        file: str,
        ports: Mapping[int, Sized],
        sample_rate_hz: float,
        python: str | None = None,
    ) -> None:
        self.file = file
        self._failure = ""
        self._flowgraph = Flowgraph(
            FLOWGRAPHS / "chains.py",
            python=python,
            cure="try its blocks in a flowgraph of your own",
            quiet=False,  # probes print
        )
        try:
            self._call(None, "load", str(Path(file).expanduser().absolute()))
            measured = [
                self._call(node, "add", node, antenna, sample_rate_hz)
                for node in ports
                for antenna in range(1, len(ports[node]) + 1)
            ]
            self._call(None, "start")
        except BaseException as error:
            self.close()
            if isinstance(error, RunFailed):
                raise BadInput(str(error)) from None
            raise
        self.delay_samples: list[int | None] = [delay for delay, _ in measured]  # [antenna of all]
        self.latency_samples: int = max(latency for _, latency in measured)

    def push(self, node: int, samples: Complex) -> Complex:
        rows = [row.tobytes() for row in np.atleast_2d(samples)]
        reply = self._call(node, "push", node, rows, self.latency_samples)
        shaped = np.frombuffer(reply, np.complex64).reshape(samples.shape)
        if not np.isfinite(shaped).all():
            self._fail(
                node,
                "it gave a sample that is not finite. Check that it copes with zeros, which it gets"
                " while the node is silent.",
            )
        return shaped

    def close(self) -> None:
        self._flowgraph.close()

    def _call(self, node: int | None, method: str, *arguments: Any) -> Any:
        if self._failure:  # or each node in turn would wait out the same stall
            raise RunFailed(self._failure)
        try:
            return self._flowgraph.call(method, *arguments)
        except RunFailed as error:
            self._fail(node, str(error))

    def _fail(self, node: int | None, cause: str) -> NoReturn:
        whose = f" of node {node}" if node else ""
        self._failure = f"The chain {self.file}{whose} failed: {cause}"
        raise RunFailed(self._failure) from None
