"""hcmr's modem as GNU Radio blocks. `hcmr companion` installs this file and those beside it.

GNU Radio's interpreter may be unable to import hcmr, so each block runs `hcmr modulate` or
`hcmr demodulate` and pipes its streams through. The command's errors, and its count of missing
frames, go to standard error, which is Companion's console.
"""

import json
import os
import select
import subprocess
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
from gnuradio import gr

_WAIT_S = 0.2  # for a pipe, before the scheduler gets a chance to stop the block
_EXIT_S = 30
_PRIMING_BYTES = 2**21
_DONE = -1

_alive: list[Any] = []  # GNU Radio keeps no Python block alive, and crashes on a dead one


def _pipe() -> tuple[FileIO, FileIO]:
    reader, writer = os.pipe()
    return FileIO(reader), FileIO(writer, "w")


class _Feed(gr.sync_block):
    """Writes items to a pipe, and closes it when they end."""

    def __init__(self, dtype: type) -> None:
        super().__init__("hcmr feed", [dtype], None)
        self.far_end, self._pipe = _pipe()
        self._written = 0  # bytes of the next item

    def wait_for_reader(self) -> None:
        """Send more zeros than a pipe holds."""
        with suppress(BrokenPipeError):
            self._pipe.write(bytes(_PRIMING_BYTES))

    def start(self) -> bool:
        os.set_blocking(self._pipe.fileno(), False)
        return True

    def work(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> int:
        if not select.select([], [self._pipe], [], _WAIT_S)[1]:
            return 0
        try:
            self._written += self._pipe.write(inputs[0].view(np.uint8)[self._written :].data) or 0
        except BrokenPipeError:
            return _DONE
        count, self._written = divmod(self._written, inputs[0].itemsize)
        return count

    def stop(self) -> bool:
        self._pipe.close()
        return True


class _Drain(gr.sync_block):
    """Reads items from a pipe until it ends."""

    def __init__(self, dtype: type) -> None:
        super().__init__("hcmr drain", None, [dtype])
        self._pipe, self.far_end = _pipe()
        self._rest = b""  # of an item that a read cut in two

    def work(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> int:
        if not select.select([self._pipe], [], [], _WAIT_S)[0]:
            return 0
        out = outputs[0]
        if not (part := self._pipe.read(out.nbytes - len(self._rest))):
            return _DONE
        data = self._rest + part
        count = len(data) // out.itemsize
        out[:count] = np.frombuffer(data, out.dtype, count)
        self._rest = data[count * out.itemsize :]
        return count

    def stop(self) -> bool:
        self._pipe.close()
        return True


class _Command(gr.hier_block2):
    """One run of an hcmr command, which lasts until its input ends or the flowgraph stops."""

    def __init__(self, name: str, feed: _Feed, drains: list[_Drain], **options: Any) -> None:
        sizes = [next(iter(drain.out_sig())).itemsize for drain in drains]
        super().__init__(
            f"hcmr {name}",
            gr.io_signature(1, 1, next(iter(feed.in_sig())).itemsize),
            gr.io_signature.makev(len(sizes), len(sizes), sizes),
        )
        ends: list[Any] = [feed, *drains]
        _alive.extend(ends)
        self.connect(self, feed)
        for port, drain in enumerate(drains):
            self.connect(drain, (self, port))
        installed = json.loads(Path(__file__).with_suffix(".json").read_text())
        arguments = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        try:
            self._process = subprocess.Popen(
                [installed["python"], "-P", "-m", "hcmr_app", name, *arguments],
                stdin=feed.far_end,
                stdout=drains[0].far_end,
                pass_fds=[drain.far_end.fileno() for drain in drains[1:]],
                env=os.environ | {"PYTHONPATH": installed["python_path"]},
                start_new_session=True,  # Ctrl-C stops the flowgraph, which ends the input
            )
        except FileNotFoundError:
            raise SystemExit(f"{installed['python']} is gone: run `hcmr companion` again") from None
        finally:
            for block in ends:
                block.far_end.close()

    def status(self) -> int:
        """The command's exit status, once the flowgraph has ended. 0 says that nothing was lost."""
        return self._process.wait(_EXIT_S)


class Modulate(_Command):
    """Bytes to complex samples of unit mean power. Takes the options of `hcmr modulate`."""

    def __init__(self, **options: Any) -> None:
        super().__init__("modulate", _Feed(np.uint8), [_Drain(np.complex64)], **options)


class Demodulate(_Command):
    """Complex samples to bytes, and with `symbols` the equalised QAM symbols on a second port."""

    def __init__(self, symbols: bool = False, **options: Any) -> None:
        drains = [_Drain(np.uint8)]
        if symbols:
            drains.append(_Drain(np.complex64))
            options["symbols"] = f"/dev/fd/{drains[1].far_end.fileno()}"
        super().__init__("demodulate", feed := _Feed(np.complex64), drains, **options)
        feed.wait_for_reader()  # or a radio would overflow while the command loads
