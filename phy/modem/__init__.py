"""Single frames, streams of them, and inspection of recordings."""
