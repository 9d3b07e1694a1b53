"""The messages between the two ends, and what both compute alike."""
