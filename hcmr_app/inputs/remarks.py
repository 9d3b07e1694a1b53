"""What reading passed over or had to decide, for the run's report."""

from phy.errors import BadInput

MAX_NOTES = 10


class Remarks:
    def __init__(self, max_bad_records: int = 0) -> None:
        self.max_bad_records = max_bad_records
        self.bad_records = 0
        self._notes: list[str] = []
        self._note_count = 0

    def note(self, text: str) -> None:
        self._note_count += 1
        if len(self._notes) < MAX_NOTES:
            self._notes.append(text.encode(errors="replace").decode())  # a name may not be text

    def notes(self) -> list[str]:
        skipped = [f"unreadable lines skipped: {self.bad_records}"] if self.bad_records else []
        unlisted = self._note_count - len(self._notes)
        return skipped + self._notes + ([f"and {unlisted} more on the input"] if unlisted else [])

    def skip(self, file: str, line: int, fault: str, cure: str) -> None:
        """Pass over an unreadable line, or refuse it if no more are allowed."""
        place = f"{file}, line {line}"
        if self.bad_records == self.max_bad_records:
            raise BadInput(
                f"{place} {fault}. {cure}, or skip such lines with --set max_bad_records=N "
                f"(now {self.max_bad_records})."
            )
        self.bad_records += 1
        self.note(f"{place} was skipped, as it {fault}")
