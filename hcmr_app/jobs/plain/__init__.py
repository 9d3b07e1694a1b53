"""Two built-in jobs written a pair at a time, which is slower but easier to change.

They also finish the runs that release 0.1.0 began, whose checkpoints hold a digest of these very
files. So they must never be edited.
"""
