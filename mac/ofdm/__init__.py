"""The link that carries slots over OFDM radios."""
