"""Staged checks of the installation and of a set-up of Plutos."""
