"""Sweeps, the figures made from them, and HTML reports. docs/experiments.md is the manual."""

FIGURES = (
    "headline",
    "goodput",
    "load",
    "total-time",
    "gain-snr",
    "job-size",
    "impairments",
    "frame-loss",
    "complexity",
)
