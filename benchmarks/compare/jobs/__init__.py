"""What runs inside a contender's own process, under that contender's interpreter.

A job is a function of plain arguments that returns its measurements, and under "work" the counts
and checksums that its rivals must match. Libraries are imported by the job that uses them, since
no environment has them all. Paddle needs Python 3.7, so keep every file here valid on it.
"""
