"""The tree of a deep match, in which node 0 stands for none."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.program.dtypes import VarType, numpy_dtype
from feedline.program.ops.base import Array, Context, IndexRange, Op, Spec, Table, require_integers


class TreeChildren(Op, type="tdm_child", inputs="X TreeInfo", outputs="Child LeafMask"):
    """TreeInfo has a row for each node: its item or 0, its level, its parent and its children."""

    child_nums: int = 2
    dtype: int = VarType.INT32

    def infer(self, nodes: Spec, tree: Spec) -> tuple[Spec, Spec]:
        require_integers(nodes, "nodes")
        spec = Spec((*nodes.shape, self.child_nums), numpy_dtype(self.dtype), nodes.lod_level)
        return spec, spec

    def compute(self, ctx: Context, nodes: Array, tree: Array) -> Any:
        children, dtype = tree.take(nodes, 0)[..., 3:], numpy_dtype(self.dtype)
        is_parent = (nodes[..., None] != 0) & (children[..., :1] != 0)
        is_item = tree[:, 0].take(children) != 0
        return (children * is_parent).astype(dtype), (is_item & is_parent).astype(dtype)

    def index_range(self, nodes: Spec, tree: Spec) -> IndexRange:
        return IndexRange(0, tree.shape[0])


class TreeSampler(Op, type="tdm_sampler", inputs="X Travel Layer", outputs="Out Labels Mask"):
    """For each leaf and each level: the node on its path, and distinct others of that level.

    Travel has each leaf's path, padded with zeros. Layer lists the nodes, level by level.
    """

    neg_samples_num_list: Sequence[int] = ()
    layer_offset_lod: Sequence[int] = ()
    output_positive: bool = True
    seed: int = 0
    dtype: int = VarType.INT32
    needs_host = "it draws without replacement"

    def infer(self, leaves: Spec, paths: Spec, nodes: Spec) -> tuple[Spec, Spec, Spec]:
        require_integers(leaves, "leaves")
        counts, sizes = self.neg_samples_num_list, np.diff(self.layer_offset_lod)
        if len(counts) != len(sizes) or (sizes <= counts).any():
            raise ValueError("each level needs a number of samples below its number of nodes")
        width = sum(counts) + len(counts) * self.output_positive
        spec = Spec((leaves.shape[0], width), numpy_dtype(self.dtype))
        return spec, spec, spec

    def compute(self, ctx: Context, leaves: Array, paths: Array, nodes: Array) -> Any:
        rng, listed = ctx.machine.generator(self.seed), ctx.machine.read(nodes).ravel()
        own, parts = ctx.machine.read(paths.take(leaves.reshape(-1), 0)), []
        for level, (start, end) in enumerate(itertools.pairwise(self.layer_offset_lod)):
            positive = own[:, level, None]
            picks = _distinct(rng, len(own), self.neg_samples_num_list[level], end - start - 1)
            others = listed[start + picks]
            chosen = np.hstack([positive, np.where(others == positive, listed[end - 1], others)])
            part = np.stack([chosen, chosen == positive, np.ones_like(chosen)]) * (positive != 0)
            parts.append(part if self.output_positive else part[..., 1:])
        results = np.concatenate(parts, 2).astype(numpy_dtype(self.dtype))
        return tuple(map(ctx.machine.constant, results))

    def index_range(self, leaves: Spec, paths: Spec, nodes: Spec) -> IndexRange:
        return IndexRange(0, paths.shape[0])


def _distinct(rng: "np.random.Generator", rows: int, count: int, size: int) -> Table:
    """In each row, `count` different numbers below `size`, by Floyd's method."""
    picks = np.empty((rows, count), np.int64)
    for turn, top in enumerate(range(size - count, size)):
        drawn = rng.integers(top + 1, size=rows)
        picks[:, turn] = np.where((picks[:, :turn] == drawn[:, None]).any(1), top, drawn)
    return picks
