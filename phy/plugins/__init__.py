"""Users' code in place of ours: loading it, sending it to other hosts, and naming its mistakes."""

from phy.plugins.seam import Plugin, Seam

__all__ = ["Plugin", "Seam"]
