"""A run's progress on disk, from which `--resume` continues."""

import json
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from hcmr_app.inputs.datasets import Dataset
from hcmr_app.mapreduce.stages import AnyStage, is_seeded, places_keys_as_first_release
from hcmr_app.mapreduce.user_code import Code
from hcmr_app.resuming.accounts import Accounts, StageAccount
from hcmr_app.resuming.identity import Choices, Identity
from hcmr_app.storage.files import read_checked, write_checked
from hcmr_app.storage.ownership import PART, Digests
from phy.errors import BadInput

FORMAT = 1
MAX_SHARE_OF_TIME = 0.05  # that saving in the middle of a shuffle may take
_OWN_NAME = re.compile(
    r"(manifest|accounts|publishing|stage-\d+-(part-\d+|mapped|account|arrived-node-\d+))(\.draft)?"
)


class _Manifest(Struct):
    format: int
    identity: Digests
    choices: Choices | None = None
    code: Code = field(default_factory=dict)
    folder: str = ""


class Checkpoint:
    """With no folder, it keeps nothing."""

    def __init__(self, folder: Path | None, interval_s: float) -> None:
        self.folder = folder
        self.resumed = False
        self._identity: Identity | None = None
        self._saved_code: Code | None = None
        self._interval_s = interval_s
        self._due_s = time.monotonic() + interval_s

    def is_foreign(self) -> bool:
        """Whether something stands in the folder's place, with no sign that a run made it."""
        assert self.folder
        if not self.folder.is_dir():
            return self.folder.exists() or self.folder.is_symlink()
        names = {path.name for path in self.folder.iterdir()} - {"manifest.draft"}
        return bool(names) and all(self._read(name) is None for name in self._own_names())

    def identity(self) -> Identity | None:
        """Tell which run left the checkpoint, if any did."""
        if not (data := self._read("manifest")):
            return None
        if json.loads(data)["format"] > FORMAT:
            raise BadInput(f"{self.folder} is from a later release. Upgrade, or add --overwrite.")
        kept = msgspec.convert(json.loads(data), _Manifest)
        return Identity(
            digests=kept.identity, choices=kept.choices, code=kept.code, folder=kept.folder
        )

    def begin(self, identity: Identity, resumed: bool) -> None:
        self._identity, self.resumed = identity, resumed
        if not resumed:
            self._remove(set(self._own_names()) - {"publishing"})
        self._save_identity()

    def holds_work(self) -> bool:
        return any(re.fullmatch(r"stage-.*\d", name) for name in self._own_names())

    def discard(self) -> None:
        """Remove the run's own files, and last the one that shows whose the folder is."""
        self.clear_staging()
        self._remove(sorted(self._own_names(), key=lambda name: name == "manifest"))
        if self.folder:
            with suppress(OSError):
                self.folder.rmdir()

    def staging(self) -> Path:
        """Give the folder in which results are written before they are published."""
        assert self.folder
        return self.folder / "results"

    def clear_staging(self) -> None:
        if self._read("manifest"):
            shutil.rmtree(self.staging(), ignore_errors=True)

    def published(self) -> list[str]:
        """List the files beside the checkpoint that a run was replacing when it was stopped."""
        if data := self._read("publishing"):
            return json.loads(data)
        if self.folder and "publishing" in self._own_names():  # 0.1.0 left it empty
            return [path.name for path in self.folder.parent.iterdir() if PART.fullmatch(path.name)]
        return []

    def save_published(self, names: list[str]) -> None:
        self._write("publishing", json.dumps(names).encode())

    def accounts(self) -> Accounts:
        data = self._read("accounts")
        accounts = msgspec.json.decode(data, type=Accounts) if data else Accounts()
        for number, stage in enumerate(accounts.stages, 1):  # which 0.1 and 0.2 kept in this file
            stage.mapping_s = max(stage.map_s.values(), default=0.0)
            stage.reducing_s = max(stage.reduce_s.values(), default=0.0)
            self._write(f"stage-{number}-account", msgspec.json.encode(stage))
        accounts.stages = []
        while data := self._read(f"stage-{len(accounts.stages) + 1}-account"):
            accounts.stages.append(msgspec.json.decode(data, type=StageAccount))
        return accounts

    def save_accounts(self, accounts: Accounts, stage: int) -> None:
        """Save the run's accounts and those of one stage, the only one that has changed."""
        if self.folder:
            self._write(f"stage-{stage}-account", msgspec.json.encode(accounts.stage(stage)))
            self._write("accounts", msgspec.json.encode(replace(accounts, stages=[])))

    def outputs(self, stage: int, functions: int) -> dict[int, bytes]:
        """Give the saved output of each reduce function that has one."""
        found = {f: self._read(f"stage-{stage}-part-{f}") for f in range(functions)}
        return {function: data for function, data in found.items() if data is not None}

    def save_output(self, stage: int, function: int, data: bytes) -> None:
        self._save_identity()
        self._write(f"stage-{stage}-part-{function}", data)

    def confirm(
        self, number: int, stage: AnyStage, dataset: Dataset, checksum: int, has_outputs: bool
    ) -> bool:
        """Drop a stage's saved outputs unless they were reduced from the values just mapped.

        Otherwise a key that has moved between functions would be lost, or counted twice.
        """
        self._save_identity()
        name, mark = f"stage-{number}-mapped", b"%d" % checksum
        if is_seeded(stage):
            mark += b" %d" % hash("seed")
        if (saved := self._read(name)) == mark:
            return True
        valid = saved is None
        if has_outputs and valid:  # release 0.1.0 saved no checksum
            valid = places_keys_as_first_release(stage, dataset)
        if not valid:
            parts = (found for found in self._own_names() if "-part-" in found)
            self._remove(part for part in parts if int(part.split("-")[1]) >= number)
        self._write(name, mark)
        return valid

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

    def _save_identity(self) -> None:
        """Keep the manifest abreast of the user's code that the run has reached."""
        if (run := self._identity) and run.code != self._saved_code:
            self._saved_code = run.code.copy()
            manifest = _Manifest(FORMAT, run.digests, run.choices, self._saved_code, run.folder)
            self._write("manifest", json.dumps(msgspec.to_builtins(manifest)).encode())

    def _own_names(self) -> list[str]:
        found = self.folder.iterdir() if self.folder and self.folder.is_dir() else ()
        return [path.name for path in found if _OWN_NAME.fullmatch(path.name) and path.is_file()]

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            assert self.folder
            (self.folder / name).unlink(missing_ok=True)

    def _read(self, name: str) -> bytes | None:
        return read_checked(self.folder / name) if self.folder else None

    def _write(self, name: str, data: bytes) -> None:
        if self.folder:
            write_checked(self.folder / name, data)
