from phy.radio.channel.interpolation import FRACTIONS as FRACTIONS
from phy.radio.channel.interpolation import delay_table as delay_table
