"""The channel and users' chains as GNU Radio flowgraphs, in processes of their own."""

from pathlib import Path

FLOWGRAPHS = Path(__file__).resolve().parents[3] / "flowgraphs"
