"""The parts of a simulated room: links, oscillators and front ends."""
