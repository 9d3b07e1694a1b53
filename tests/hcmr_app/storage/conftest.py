import pytest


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
