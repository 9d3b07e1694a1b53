"""The two kinds of error that every layer reports to users."""


class BadInput(ValueError):
    """A setting, file or installation that cannot be used. The command line exits with 2."""


class RunFailed(RuntimeError):
    """A run that started and could not finish. The command line exits with 1."""
