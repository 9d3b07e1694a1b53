"""Keys, values and parameters: what they may be, their bytes, and errors that show them."""
