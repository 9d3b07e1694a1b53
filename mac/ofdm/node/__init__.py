"""A node's end of the link: transmitting, receiving and feedback."""
