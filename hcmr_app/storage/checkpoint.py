"""A run's progress on disk, from which `--resume` continues."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, json

from hcmr_app.storage.accounts import Accounts
from hcmr_app.storage.files import read_checked, write_checked
from phy.errors import BadInput

FORMAT = 1
MAX_SHARE_OF_TIME = 0.05  # that saving in the middle of a shuffle may take


class Identity(Struct, frozen=True):
    """Digests of all that must be unchanged for saved work to be valid."""

    input: str
    job: str
    settings: str

    def check_same(self, earlier: "Identity", folder: Path) -> None:
        names = {"input": "input has", "job": "job or its parameters have"}
        for field in self.__struct_fields__:
            if getattr(self, field) != getattr(earlier, field):
                raise BadInput(
                    f"Cannot resume: the {names.get(field, 'settings have')} changed since the run "
                    f"in {folder}. Undo the change, or start afresh with --overwrite."
                )


class _Manifest(Struct):
    format: int
    identity: Identity


class Checkpoint:
    """With no folder, it keeps nothing."""

    def __init__(self, folder: Path | None, interval_s: float) -> None:
        self.folder = folder
        self.resumed = False
        self._interval_s = interval_s
        self._due_s = time.monotonic() + interval_s

    def identity(self) -> Identity | None:
        """Tell which run left the checkpoint, if any did."""
        if not (data := self._read("manifest")):
            return None
        if json.decode(data)["format"] > FORMAT:
            raise BadInput(f"{self.folder} is from a later release. Upgrade, or add --overwrite.")
        return json.decode(data, type=_Manifest).identity

    def begin(self, identity: Identity) -> None:
        self.discard()
        self._write("manifest", json.encode(_Manifest(FORMAT, identity)))

    def holds_work(self) -> bool:
        return bool(self.folder and any(self.folder.glob("stage-*")))

    def discard(self) -> None:
        if self.folder and self.folder.exists():
            (self.folder / "manifest").unlink(missing_ok=True)
            shutil.rmtree(self.folder)

    def accounts(self) -> Accounts:
        data = self._read("accounts")
        return json.decode(data, type=Accounts) if data else Accounts()

    def save_accounts(self, accounts: Accounts) -> None:
        self._write("accounts", json.encode(accounts))

    def outputs(self, stage: int, functions: int) -> dict[int, bytes]:
        """Give the saved output of each reduce function that has one."""
        found = {f: self._read(f"stage-{stage}-part-{f}") for f in range(functions)}
        return {function: data for function, data in found.items() if data is not None}

    def save_output(self, stage: int, function: int, data: bytes) -> None:
        self._write(f"stage-{stage}-part-{function}", data)

    def arrivals_path(self, stage: int) -> Path | None:
        """Give the start of the path at which each node saves what it has received."""
        return self.folder and self.folder / f"stage-{stage}-arrived"

    def is_due(self) -> bool:
        return self.folder is not None and time.monotonic() >= self._due_s

    @contextmanager
    def saving(self) -> Iterator[None]:
        start_s = time.monotonic()
        yield
        end_s = time.monotonic()
        pause_s = max(self._interval_s, (end_s - start_s) / MAX_SHARE_OF_TIME)
        self._due_s = end_s + (pause_s if self._interval_s else 0)

    def _read(self, name: str) -> bytes | None:
        return read_checked(self.folder / name) if self.folder else None

    def _write(self, name: str, data: bytes) -> None:
        if self.folder:
            write_checked(self.folder / name, data)
