"""feedline side by side with its peers: `make bench`, or `python -m benchmarks.compare`.

contest.py   what a row is made of
plan.py      the rows: who runs what, with which settings
models.py    those of the rows that run a model
peers.py     a virtual environment for each peer
data.py      the IDX files and the JPEG folder
runner.py    tunes each contender, then runs them in turn
jobs/        what runs inside a contender's own process
figures.py   from runs to ratios
report.py    the Markdown tables
chart.py     the picture
"""
