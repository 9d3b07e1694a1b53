"""Staged checks of the installation and of a set of radios."""
