from phy.radio.channel.link import fixed_link as fixed_link
