"""Acquisition, and keeping clocks and phases together between nodes."""
