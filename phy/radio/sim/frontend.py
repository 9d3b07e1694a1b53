from phy.radio.channel.frontend import FrontEnd as FrontEnd
from phy.radio.channel.frontend import amplitude as amplitude
