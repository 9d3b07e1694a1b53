"""Estimating, tracking, subtracting and equalising."""
