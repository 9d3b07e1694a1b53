"""Figures for a two-column paper. Each module's `draw` turns a sweep's table into a Drawing."""
