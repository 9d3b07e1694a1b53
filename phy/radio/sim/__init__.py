"""The embedded channel: paths, oscillators and front ends."""
