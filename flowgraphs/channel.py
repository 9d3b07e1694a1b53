"""The channel as a GNU Radio flowgraph. `--radio gnuradio` runs this file as a program.

It needs only GNU Radio. channel.grc draws the same graph for Companion. There are two
chains, each between ZeroMQ sockets named `<address>/<name>`:

    converted = noise + exp(2πj·turns) · Σ_p fraction^p · (branches[p] * samples)
    arrived   = air + link_taps * radiated

The first is a node's sample clock (a Farrow resampler) and mixer, for senders and listeners alike.
The second is one link. Every block gives one item for each that it takes, so the graph runs for a
whole job and streams never slip. The stock `channel_model` cannot be told a clock's exact phase.
"""

import math
import tempfile
from collections.abc import Callable
from typing import Any

from gnuradio import analog, blocks, filter, gr, zeromq

_SOCKET_WAIT_MS = 5000  # long, since the scheduler rests a source for 250 ms once it gives up
_BUFFER_ITEMS = 262144
_ALIGNMENT = 16  # batches come in multiples of this, so rounding need not depend on the scheduler


class Channel(gr.top_block):
    def __init__(self, address: str, branches: list[list[float]], tap_count: int) -> None:
        super().__init__("hcmr channel")

        def source(name: str, size: int = gr.sizeof_gr_complex) -> Any:
            return self._fed(zeromq.pull_source(size, 1, f"{address}/{name}", _SOCKET_WAIT_MS))

        def sink(name: str) -> Any:
            return zeromq.push_sink(gr.sizeof_gr_complex, 1, f"{address}/{name}", _SOCKET_WAIT_MS)

        samples = source("samples")
        fraction = self._fed(blocks.float_to_complex(), source("fraction", gr.sizeof_float))
        filtered = [self._fed(filter.fir_filter_ccf(1, taps), samples) for taps in branches]
        resampled = filtered.pop()
        while filtered:  # Horner's rule
            scaled = self._fed(blocks.multiply_cc(), resampled, fraction)
            resampled = self._fed(blocks.add_cc(), scaled, filtered.pop())
        carrier = self._fed(analog.phase_modulator_fc(math.tau), source("turns", gr.sizeof_float))
        mixed = self._fed(blocks.multiply_cc(), resampled, carrier)
        self.connect(self._fed(blocks.add_cc(), mixed, source("noise")), sink("converted"))

        self._paths = self._fed(filter.fir_filter_ccc(1, [0j] * tap_count), source("radiated"))
        self.connect(self._fed(blocks.add_cc(), self._paths, source("air")), sink("arrived"))

    def _fed(self, block: Any, *inputs: Any) -> Any:
        block.set_min_output_buffer(_BUFFER_ITEMS)
        block.set_output_multiple(_ALIGNMENT)
        for port, upstream in enumerate(inputs):
            self.connect(upstream, (block, port))
        return block

    def set_link_taps(self, taps: list[complex]) -> None:
        self._paths.set_taps(taps)


class Server:
    """Runs the graph between sockets in a private folder."""

    def __init__(self, parameters: dict[str, Any], graph: Callable[..., Any] = Channel) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="hcmr-", dir="/tmp")  # a short path
        flowgraph = graph(address=f"ipc://{self._folder.name}", **parameters)
        flowgraph.start()
        self.set_link_taps, self.close = flowgraph.set_link_taps, self._folder.cleanup

    def describe(self) -> tuple[str, str]:
        return gr.version(), self._folder.name
