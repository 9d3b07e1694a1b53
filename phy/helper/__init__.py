"""An object in a process of its own: a job's extra core, a Pluto, or GNU Radio."""

from phy.helper.client import Helper, HelperEnded

__all__ = ["Helper", "HelperEnded"]
