"""Precoders, and the channel feedback that they work from."""
