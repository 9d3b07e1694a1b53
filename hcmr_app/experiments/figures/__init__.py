"""Figures for a two-column paper. `charts` sorts a sweep into curves, and `curves` draws them."""
