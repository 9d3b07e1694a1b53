import random
import subprocess
import sys
import textwrap
from collections import Counter
from functools import partial

import pytest

import hcmr_app


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a named file in the test's folder."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def job_file(write):
    return lambda source: write("job.py", textwrap.dedent(source).lstrip("\n"))


@pytest.fixture
def wired():
    return partial(hcmr_app.run, radio="wired", processes=1)


@pytest.fixture
def prose(write):
    """A file of 600 lines of made-up words."""
    draw = random.Random(1)
    words = ["".join(draw.choices("abcdeé", k=draw.randint(1, 6))) for _ in range(900)]
    return write(
        "prose.txt", "".join(" ".join(draw.choices(words, k=8)) + "\n" for _ in range(600))
    )


@pytest.fixture
def counts(prose):
    return sorted(Counter(prose.read_text("utf-8").split()).items())


@pytest.fixture
def hcmr_command():
    return lambda *arguments: [sys.executable, "-m", "hcmr_app", *map(str, arguments)]


@pytest.fixture
def run_hcmr(hcmr_command):
    def run(*arguments, **options):
        command = hcmr_command(*arguments)
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def interrupt(monkeypatch, wired):
    """Start a run, and stop it at the n-th call of a method."""

    def run(owner, method, calls, *arguments, **options):
        original, left = getattr(owner, method), iter(range(calls - 1))

        def stopping(*given):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return original(*given)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, method, stopping)
            wired(*arguments, **options)

    return run
