"""The GNU Radio channel: a program of its own, launched by path."""
