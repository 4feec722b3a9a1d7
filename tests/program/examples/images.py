"""Convolution, pooling and batch normalisation."""

from feedline import fluid

L = fluid.layers


# Convolution changes its method when image width times batch size reaches 256.
IMAGE_SIZES = {"narrow": (2, 7), "wide": (24, 25)}
WINDOWS = {
    "plain": {},
    "strided": {"stride": [2, 1], "padding": 1},
    "strided_across": {"stride": 2, "padding": "SAME"},
    "dilated": {"dilation": 2, "padding": [1, 0, 2, 1]},
    "grouped": {"groups": 2},
    "depthwise": {"groups": 4, "use_cudnn": False, "padding": 1},
    "nhwc": {"data_format": "NHWC", "stride": [1, 2]},
}
POOLS = {
    "tiled": {"pool_size": 2, "pool_stride": 2},
    "overlapping": {"pool_size": 3, "pool_stride": 2, "pool_padding": 1},
    "ceil": {"pool_size": [2, 3], "pool_stride": 2, "ceil_mode": True, "exclusive": False},
    "global": {"global_pooling": True},
    "nhwc": {"pool_size": 2, "pool_padding": "SAME", "data_format": "NHWC"},
}


def _on_images(layer, size, **options):
    batch, width = IMAGE_SIZES[size]
    shape = (batch, 6, width, 4) if "NHWC" in options.values() else (batch, 4, 6, width)
    return lambda x: getattr(L, layer)(x(*shape), **options)


EXAMPLES = {
    **{
        f"{layer}_{case}_{size}": _on_images(layer, size, num_filters=4, filter_size=(3, 2), **o)
        for layer in ("conv2d", "conv2d_transpose")
        for case, o in WINDOWS.items()
        for size in IMAGE_SIZES
    },
    **{
        f"pool2d_{kind}_{case}": _on_images("pool2d", "narrow", pool_type=kind, **options)
        for kind in ("max", "avg")
        for case, options in POOLS.items()
    },
    **{
        f"conv2d_pointwise_{size}": _on_images("conv2d", size, num_filters=3, filter_size=1)
        for size in IMAGE_SIZES
    },
    "conv2d_then_pool": lambda x: fluid.nets.simple_img_conv_pool(x(40, 2, 6, 10), 3, 3, 2, 2),
    "batch_norm": _on_images("batch_norm", "narrow"),
    "batch_norm_nhwc": _on_images("batch_norm", "wide", data_layout="NHWC"),
    "batch_norm_frozen": _on_images("batch_norm", "narrow", use_global_stats=True),
    "batch_norm_of_rows": lambda x: L.batch_norm(x(5, 3)),
}
