"""The results folder. Nothing in it is replaced unasked, and parts appear only on success."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from hcmr_app.mapreduce.job_errors import JobError
from hcmr_app.storage.checkpoint import Checkpoint, Identity
from hcmr_app.storage.lock import locked
from phy.errors import BadInput

REPORT = "report.json"
RECORDINGS = "recording"
CHECKPOINT = ".checkpoint"
_RESULT_NAME = re.compile(r"part-\d{5}|report\.json|report\.html")


class ResultsFolder:
    def __init__(self, path: Path, overwrite: bool, resume: bool, interval_s: float) -> None:
        self.path = path
        self.overwrite = overwrite
        self.resume = resume
        self.checkpoint = Checkpoint(path.absolute() / CHECKPOINT, interval_s)
        self._began = False

    @contextmanager
    def claimed(self, record: bool) -> Iterator[None]:
        """Keep other runs out. After a failure, leave behind only what is worth resuming."""
        with locked(self.path):
            try:
                if not self.resume:
                    self._check_unused(record)
                yield
            except Exception as error:
                flawed_job = isinstance(error, JobError) and not self.checkpoint.resumed
                if self._began and (flawed_job or not self.checkpoint.holds_work()):
                    self.checkpoint.discard()
                raise

    def begin(self, identity: Identity, record: bool) -> dict[str, Any] | None:
        """Start or resume a run. Give the report if the run to resume has finished already."""
        if self.resume:
            if earlier := self.checkpoint.identity():
                if earlier == identity or not self.overwrite:
                    identity.check_same(earlier, self.path)
                    self.checkpoint.resumed = True
            elif (report := self._old_report()).get("digests"):
                earlier = msgspec.convert(report["digests"], Identity)
                if earlier == identity or not self.overwrite:
                    identity.check_same(earlier, self.path)
                    if all((self.path / name).exists() for name in report["files"]):
                        self.checkpoint.discard()
                        return report
            else:
                self._check_unused(record)
        if not self.checkpoint.resumed:
            self.checkpoint.begin(identity)
        self._began = True
        return None

    def new_recordings(self) -> Path:
        """Give an empty folder for samples. A resumed run keeps the earlier ones beside it."""
        folder = self.path.absolute() / RECORDINGS
        if folder.exists() and self.checkpoint.resumed:
            earlier = len(list(self.path.glob(f"{RECORDINGS}-*")))
            folder.rename(f"{folder}-{earlier + 1}")
        elif folder.exists():
            shutil.rmtree(folder)
        folder.mkdir()
        return folder

    def publish(self, files: Iterable[tuple[str, bytes]], report: dict[str, Any]) -> None:
        """Write everything out of sight, then move it into place, the report last."""
        staging = self.path / CHECKPOINT / "results"
        staging.mkdir(exist_ok=True)
        names = []
        for name, data in files:
            (staging / name).write_bytes(data)
            names.append(name)
        (staging / REPORT).write_text(json.dumps(report, allow_nan=False) + "\n")
        old = self._old_results()
        taken = [name for name in names if (self.path / name).exists() and name not in old]
        started = staging.with_name("publishing")  # then such a file is this run's own
        if taken and not self.overwrite and not started.exists():
            raise BadInput(f"{self.path / taken[0]} exists already. Move it, and add --resume.")
        started.touch()
        for name in old:
            (self.path / name).unlink(missing_ok=True)
        for name in [*names, REPORT]:
            (staging / name).replace(self.path / name)
        self.checkpoint.discard()

    def _check_unused(self, record: bool) -> None:
        if self.overwrite:
            return
        if self.checkpoint.holds_work() and not self.resume:
            raise BadInput(
                f"{self.path} holds an unfinished run. Continue it with --resume, or start afresh "
                "with --overwrite."
            )
        if self._old_results() or (record and any((self.path / RECORDINGS).glob("*"))):
            raise BadInput(
                f"{self.path} holds earlier results. Name another --out, or add --overwrite."
            )

    def _old_results(self) -> list[str]:
        """List an earlier run's files, its report first."""
        listed = self._old_report().get("files", ())
        names = sorted(path.name for path in self.path.iterdir() if path.is_file())
        names.sort(key=lambda name: name != REPORT)
        return [name for name in names if _RESULT_NAME.fullmatch(name) or name in listed]

    def _old_report(self) -> dict[str, Any]:
        try:
            report = json.loads((self.path / REPORT).read_bytes())
        except (OSError, ValueError):
            return {}
        return report if isinstance(report, dict) else {}
