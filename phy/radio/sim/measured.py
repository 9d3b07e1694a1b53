from phy.radio.measured import MeasuredChannel as MeasuredChannel
from phy.radio.measured import MeasuredLink as MeasuredLink
