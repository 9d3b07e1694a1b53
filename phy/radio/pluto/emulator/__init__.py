"""Emulated Plutos: an iiod server for each, joined by the simulated medium."""
