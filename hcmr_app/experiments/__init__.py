"""Sweeps, the figures made from them, and HTML reports. docs/experiments.md is the manual."""

from pathlib import Path

SHIPPED = Path(__file__).with_name("sweeps")  # the sweep file of each figure
FIGURES = (
    "headline",
    "rooms",
    "goodput",
    "load",
    "total-time",
    "gain-snr",
    "job-size",
    "impairments",
    "frame-loss",
    "complexity",
    "loss",
)
