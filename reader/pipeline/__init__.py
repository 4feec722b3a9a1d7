"""`Pipeline`: tf.data's way to describe input, on NumPy, with exact resume.

A pipeline is a recipe: a graph of stages that never changes. Reading a stage gives a generator of
(element, position) pairs, and reading it from one of those positions gives the rest. So a position
rides with its element through every queue, and the iterator need only remember the last one.

    pipeline.py, methods/      what users build, on recipe.py
    iterator.py, states.py     what they read, and what they save
    stage.py, run.py           what a stage is, and what one pass tells it
    frames.py                  rows that travel as columns
    indexed/                   sources with random access, and stages that only choose indices
    stages/                    stages that read their input in order
    parallel/                  reading ahead, and work on threads and processes
"""

from feedline.reader.pipeline.arguments import AUTOTUNE
from feedline.reader.pipeline.iterator import PipelineIterator
from feedline.reader.pipeline.pipeline import Pipeline

__all__ = ["AUTOTUNE", "Pipeline", "PipelineIterator"]
