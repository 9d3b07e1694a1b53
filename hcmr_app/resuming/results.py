"""The results folder. Only hcmr's own files are ever replaced, and parts appear only on success."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import msgspec

from hcmr_app.resuming.checkpoint import Checkpoint
from hcmr_app.resuming.identity import Identity
from hcmr_app.storage import ownership
from hcmr_app.storage.files import NO_ROOM
from hcmr_app.storage.lock import locked
from hcmr_app.storage.ownership import CHECKPOINT, PART, RECORDINGS, Digests
from hcmr_app.storage.report import REPORT, Report, read_report
from hcmr_app.values.job_errors import JobError
from phy.errors import BadInput, RunFailed


class ResultsFolder:
    def __init__(self, path: Path, overwrite: bool, resume: bool, interval_s: float) -> None:
        self.path = path
        self.overwrite = overwrite
        self.resume = resume
        self.checkpoint = Checkpoint(path.absolute() / CHECKPOINT, interval_s)
        self.notes: list[str] = []  # for the report
        self._began = False

    @contextmanager
    def claimed(self, record: bool) -> Iterator[None]:
        """Keep other runs out. After a failure, leave behind only what is worth resuming."""
        with locked(self.path):
            try:
                self._check_not_foreign(record)
                if not self.resume:
                    self._check_unused(record)
                yield
            except Exception as error:
                if self._began:
                    self._tidy_after(error)
                if isinstance(error, OSError) and error.errno in NO_ROOM:
                    raise RunFailed(
                        f"Cannot write in {self.path}: {error.strerror}. Make room, and repeat "
                        "the command with --resume; what was saved is kept."
                    ) from None
                raise

    def earlier(self) -> Identity | None:
        """Tell which run is to be resumed, be it unfinished or finished."""
        if not self.resume:
            return None
        if (unfinished := self.checkpoint.identity()) or not ownership.own_report(self.path):
            return unfinished
        report = read_report(self.path)
        digests = msgspec.convert(report["digests"], Digests)
        return Identity(digests=digests, code=report.get("code", {}))

    def begin(self, identity: Identity) -> Report | None:
        """Start or resume a run. Give the report if the run to resume has finished already."""
        resumed = False
        if not (earlier := self.earlier()):
            self._check_unused(record=False)
        elif self.checkpoint.identity() and identity.updates(earlier):
            self.notes.append("the built-in job has changed since the run began, so it began again")
        elif self._continues(identity, earlier):
            if resumed := bool(self.checkpoint.identity()):
                identity.code.update(identity.inherited_code(earlier))
            else:
                report = read_report(self.path)
                if all((self.path / name).exists() for name in report["files"]):
                    self.checkpoint.discard()
                    return report
        self._began = True
        self.checkpoint.begin(identity, resumed)
        return None

    def new_recordings(self) -> Path:
        """Give a folder for samples. A resumed run keeps the earlier ones beside it."""
        folder = self.path.absolute() / RECORDINGS
        folder.mkdir(exist_ok=True)
        names = self._recordings()
        if names and self.resume:
            beside = (folder.with_name(f"{RECORDINGS}-{number}") for number in count(1))
            kept = next(path for path in beside if not path.exists())
            kept.mkdir()
            for name in names:
                (folder / name).rename(kept / name)
        for name in names:
            (folder / name).unlink(missing_ok=True)
        return folder

    def publish(self, files: Iterable[tuple[str, bytes]], report: Report) -> None:
        """Write everything out of sight, then move it into place, the report last."""
        staging = self.checkpoint.staging()
        staging.mkdir(exist_ok=True)
        names = []
        for name, data in files:
            (staging / name).write_bytes(data)
            names.append(name)
        (staging / REPORT).write_text(json.dumps(report, allow_nan=False) + "\n")
        old = self._old_results()
        present = {path.name for path in self.path.iterdir()}
        for name in sorted(present.intersection([*names, REPORT]).difference(old)):
            raise BadInput(f"{self.path / name} exists already. Move it, and add --resume.")
        self.checkpoint.save_published([*old, *names])
        for name in old:
            (self.path / name).unlink(missing_ok=True)
        for name in [*names, REPORT]:
            (staging / name).replace(self.path / name)
        self.checkpoint.discard()

    def _continues(self, identity: Identity, earlier: Identity) -> bool:
        change = identity.change_since(earlier)
        if change and not self.overwrite:
            raise BadInput(
                f"Cannot resume: {change} since the run in {self.path}. Undo the change, or start "
                "afresh with --overwrite."
            )
        return not change

    def _tidy_after(self, error: Exception) -> None:
        checkpoint = self.checkpoint
        flawed_job = isinstance(error, JobError) and not isinstance(error.__cause__, OSError)
        worthless = (flawed_job and not checkpoint.resumed) or not checkpoint.holds_work()
        if worthless and not checkpoint.published():
            checkpoint.discard()
        else:
            checkpoint.clear_staging()

    def _check_not_foreign(self, record: bool) -> None:
        """Refuse files that are in the way of results, or would be taken for them."""
        names = sorted(path.name for path in self.path.iterdir())
        if ownership.SWEEP_PLAN in ownership.written_by_hcmr(self.path, names):
            raise BadInput(f"{self.path} holds the results of a sweep. Name another --out.")
        own = set() if self.checkpoint.is_foreign() else {CHECKPOINT, *self._old_results()}
        recordings = self.path / RECORDINGS
        if (
            not record
            or self._recordings()
            or (recordings.is_dir() and not any(recordings.iterdir()))
        ):
            own.add(RECORDINGS)
        for name in names:
            if name not in own and (
                name in (CHECKPOINT, REPORT, RECORDINGS) or PART.fullmatch(name)
            ):
                raise BadInput(
                    f"{self.path / name} exists, and nothing shows that hcmr wrote it, so it is "
                    "never replaced. Move it, or name another --out."
                )

    def _check_unused(self, record: bool) -> None:
        if self.overwrite:
            return
        if self.checkpoint.holds_work() and not self.resume:
            raise BadInput(
                f"{self.path} holds an unfinished run. Continue it with --resume, or start afresh "
                "with --overwrite."
            )
        if self._old_results() or (record and self._recordings()):
            raise BadInput(
                f"{self.path} holds earlier results. Name another --out, or add --overwrite."
            )

    def _old_results(self) -> list[str]:
        """List earlier runs' files, the report first."""
        half_done = [name for name in self.checkpoint.published() if (self.path / name).is_file()]
        return list(dict.fromkeys([*ownership.own_results(self.path), *half_done]))

    def _recordings(self) -> list[str]:
        found = (self.path / RECORDINGS).glob("node-*")
        return ownership.own_recordings([path.name for path in found])
