"""Resizing, padding, norms, moving channels, and adaptive and 3-D pooling and convolution."""

from feedline import fluid

L = fluid.layers

EXAMPLES = {
    "resize_bilinear": lambda x: L.resize_bilinear(x(2, 2, 3, 4), [7, 3], align_corners=False),
    "resize_nearest": lambda x: L.resize_nearest(x(2, 3, 2, 2), scale=2, data_format="NHWC"),
    "resize_like": lambda x: L.resize_bilinear(x(1, 2, 2, 2), L.shape(x(3, 5))),
    "resize_trilinear": lambda x: L.resize_trilinear(x(1, 2, 2, 3, 2), [3, 2, 4]),
    "grid_sampler": lambda x: L.grid_sampler(
        x(2, 2, 3, 4), L.affine_grid(x(2, 2, 3), [2, 2, 3, 4])
    ),
    "pad2d": lambda x: [
        L.pad2d(x(2, 2, 3, 3), [1, 0, 2, 1], mode) for mode in ("constant", "reflect", "edge")
    ],
    "instance_norm": lambda x: L.instance_norm(x(2, 3, 2, 2)),
    "group_norm": lambda x: L.group_norm(x(2, 2, 3, 4), 2, 0.1, True, True, data_layout="NHWC"),
    "group_norm_plain": lambda x: L.group_norm(x(2, 4, 2, 2), 2),
    "spectral_norm": lambda x: L.spectral_norm(x(2, 3, 2), 1, power_iters=40),
    "lrn": lambda x: L.lrn(x(2, 6, 2, 2), alpha=0.3),
    "affine_channel": lambda x: L.affine_channel(x(2, 3, 2, 2), x(3), x(3)),
    "moved_channels": lambda x: [
        L.shuffle_channel(x(2, 6, 1, 2), 2) * x(2, 6, 1, 2),
        L.pixel_shuffle(x(2, 8, 1, 2), 2) * x(2, 2, 2, 4),
        L.space_to_depth(x(1, 4, 2, 4), 2),
        L.temporal_shift(x(6, 4, 1, 2), 3),
    ],
    "unfold": lambda x: L.unfold(x(2, 2, 4, 3), 2, [2, 1], 1),
    "adaptive_pool2d": lambda x: [
        L.adaptive_pool2d(x(2, 2, 5, 4), size, kind) for size in (1, 3) for kind in ("max", "avg")
    ],
    "adaptive_pool3d": lambda x: [
        L.adaptive_pool3d(x(1, 2, 3, 3, 4), 2, k) for k in ("max", "avg")
    ],
    "conv3d": lambda x: L.conv3d(x(2, 4, 5, 3, 3), 2, [3, 2, 2], [2, 1, 1], 1, groups=2),
    "conv3d_transpose": lambda x: L.conv3d_transpose(
        x(2, 2, 2, 3, 2), 3, None, [3, 2, 2], [1, 0, 0], 2, data_format="NDHWC"
    ),
    "pool3d": lambda x: [L.pool3d(x(2, 2, 4, 3, 3), 2, kind, 2, 1) for kind in ("max", "avg")],
}
