"""Advice before a run, with no radios at hand: the model of a job's time, in a typical room."""
