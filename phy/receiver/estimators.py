"""The estimator seam. docs/phy.md says how to write one."""

from phy.plugins import Seam

ESTIMATORS = Seam(
    "estimator",
    {"wiener": "phy.receiver.smoothing", "least-squares": "phy.receiver.least_squares"},
    needs=("estimate",),
)
DEFAULT_ESTIMATOR = "wiener"
