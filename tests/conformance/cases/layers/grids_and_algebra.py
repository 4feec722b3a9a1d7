"""Warping images, small linear algebra, and NMS of boxes less than a pixel apart."""

import paddle.fluid as fluid
from observing import L, given, normal, report, sizes

NAN, INF = float("nan"), float("inf")


def close_boxes():
    boxes = given([[[0, 0, 1, 1], [1.2, 0, 2, 1], [1, 0, 2, 1.0]]], gradient=False)
    scores = given([[[0.9, 0.8, 0.7]]], gradient=False)
    found = L.multiclass_nms(boxes, scores, 0.1, -1, -1, 0.1, False, background_label=-1)
    found.stop_gradient = True
    return found


def close(**options):
    first = given([1.0, 2.0, NAN], fixed=True)
    return L.allclose(first, given([1.0, 2.01, NAN], fixed=True), **options)


LAYERS = {
    "affine_grid": lambda: L.affine_grid(normal(2, 2, 3), [2, 1, 2, 3]),
    "affine_grid_like": lambda: L.affine_grid(normal(1, 2, 3), sizes(1, 1, 3, 2)),
    "grid_sampler": lambda: L.grid_sampler(normal(2, 2, 3, 4), normal(2, 3, 4, 2)),
    "dist": lambda: [L.dist(normal(2, 3), normal(3, fixed=True), p) for p in (3, 0, 1, INF, -INF)],
    "allclose": lambda: [close(rtol=0.1), close(equal_nan=True), close(atol=0.1, equal_nan=True)],
    "cross": lambda: L.cross(normal(2, 3, 3), normal(2, 3, 3)),
    "cross_last": lambda: L.cross(normal(2, 3, 3), normal(2, 3, 3), -1),
    "kron": lambda: L.kron(normal(2, 3, fixed=True), normal(2, 1, 2, fixed=True)),
    "trace": lambda: L.trace(normal(2, 3, 4), 1, 1, 2),
    "trace_of_a_matrix": lambda: L.trace(normal(3, 2, fixed=True), -1),
    "diag_embed": lambda: [L.diag_embed(normal(2, 2), 1), L.diag_embed(normal(2, 2, fixed=True), -1, 2, 0)],
    "nms": close_boxes,
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS, misdeclared=("affine_grid", "nms"))
