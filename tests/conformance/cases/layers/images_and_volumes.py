"""Resizing, padding, norms, moving channels, and adaptive and 3-D pooling and convolution."""

import paddle.fluid as fluid
from observing import L, given, normal, report, sizes


def image(height=3, width=4):
    return normal(1, 1, height, width)


def attr():
    return fluid.ParamAttr()


def enlarged(size):
    attr = fluid.ParamAttr(initializer=fluid.initializer.Bilinear())
    return L.conv2d_transpose(image(1, 2), 1, None, size, 1, 2, param_attr=attr, bias_attr=False)


LAYERS = {
    "bilinear": lambda: L.resize_bilinear(image(), [5, 3]),
    "bilinear_half_pixel": lambda: L.resize_bilinear(image(), [4, 7], align_corners=False, align_mode=0),
    "bilinear_unaligned": lambda: L.resize_bilinear(image(), scale=1.5, align_corners=False),
    "bilinear_to_one": lambda: L.resize_bilinear(image(), [1, 4], align_corners=False, align_mode=0),
    "bilinear_nhwc": lambda: L.resize_bilinear(normal(2, 2, 2, 2), [3, 1], data_format="NHWC"),
    "bilinear_by_tensor": lambda: L.resize_bilinear(image(), sizes(2, 5)),
    "bilinear_by_tensors": lambda: L.image_resize(image(), [sizes(2), 5]),
    "bilinear_scaled_by_tensor": lambda: L.resize_bilinear(image(), scale=given([0.7], fixed=True, gradient=False)),
    "nearest": lambda: L.resize_nearest(image(2, 3), scale=2),
    "nearest_unaligned": lambda: L.resize_nearest(image(), [5, 3], align_corners=False),
    "nearest_actual_shape": lambda: L.resize_nearest(image(2, 2), scale=2, actual_shape=sizes(3, 5)),
    "trilinear": lambda: L.resize_trilinear(normal(1, 1, 2, 2, 3), [3, 3, 2], align_corners=False, align_mode=0),
    "resize_short": lambda: L.image_resize_short(image(), 2),
    "pad2d": lambda: L.pad2d(image(1, 2), [1, 0, 2, 1], pad_value=0.5),
    "pad2d_reflect": lambda: L.pad2d(image(2, 3), [1, 0, 2, 1], "reflect"),
    "pad2d_edge": lambda: L.pad2d(normal(1, 2, 2, 2), [0, 2, 1, 0], "edge", data_format="NHWC"),
    "pad2d_by_tensor": lambda: L.pad2d(image(2, 2), sizes(1, 0, 0, 1), "reflect"),
    "instance_norm": lambda: L.instance_norm(normal(2, 2, 2, 2)),
    "group_norm": lambda: L.group_norm(normal(2, 4, 1, 2), 2, param_attr=attr(), bias_attr=attr(), act="tanh"),
    "group_norm_plain": lambda: L.group_norm(normal(1, 4, 2, 2, gradient=False), 2),
    "group_norm_nhwc": lambda: L.group_norm(normal(2, 1, 2, 4), 2, 0.1, attr(), attr(), data_layout="NHWC"),
    "spectral_norm": lambda: L.spectral_norm(normal(2, 3, 2, fixed=True, gradient=False), 1, 2),
    "lrn": lambda: L.lrn(normal(1, 5, 1, 2), 3, 1.5, 0.3),
    "lrn_nhwc": lambda: L.lrn(normal(1, 1, 2, 6), alpha=0.2, data_format="NHWC"),
    "affine_channel": lambda: L.affine_channel(normal(2, 2, 1, 2), normal(2, fixed=True), normal(2, fixed=True), act="tanh"),
    "affine_channel_nhwc": lambda: L.affine_channel(normal(1, 2, 1, 3), normal(3, fixed=True), normal(3, fixed=True), "NHWC"),
    "shuffle_channel": lambda: L.shuffle_channel(normal(1, 6, 1, 2, gradient=False), 2),
    "shuffle_channel_square": lambda: L.shuffle_channel(normal(1, 4, 1, 2), 2),
    "pixel_shuffle": lambda: L.pixel_shuffle(normal(1, 8, 1, 2), 2),
    "space_to_depth": lambda: L.space_to_depth(normal(1, 4, 2, 4), 2),
    "temporal_shift": lambda: L.temporal_shift(normal(4, 5, 1, 1), 2, 0.3),
    "unfold": lambda: L.unfold(normal(1, 2, 3, 3), [2, 2], [2, 1], [1, 0, 0, 1], [1, 2]),
    "adaptive_average": lambda: L.adaptive_pool2d(image(5, 4), [3, 3], "avg"),
    "adaptive_average_of_all": lambda: L.adaptive_pool2d(normal(2, 2, 2, 2), 1, "avg"),
    "adaptive_max": lambda: L.adaptive_pool2d(normal(1, 2, 3, 5), [2, 3], require_index=True),
    "adaptive_average_3d": lambda: L.adaptive_pool3d(normal(1, 1, 3, 2, 3), [2, 1, 2], "avg"),
    "adaptive_max_3d": lambda: L.adaptive_pool3d(normal(1, 1, 3, 2, 3), [2, 1, 2], require_index=True),
    "conv3d": lambda: L.conv3d(normal(2, 2, 3, 2, 2), 2, [2, 1, 2], padding=[1, 0, 0], act="tanh"),
    "conv3d_strided": lambda: L.conv3d(normal(1, 2, 5, 2, 2), 2, 2, [2, 1, 1], [1, 0, 0, 0, 0, 1], [2, 1, 1], 2),
    "conv3d_same": lambda: L.conv3d(normal(1, 3, 2, 2, 2), 1, 2, 2, "SAME", data_format="NDHWC"),
    "conv3d_transpose": lambda: L.conv3d_transpose(normal(2, 2, 2, 1, 2), 2, None, [3, 2, 1], [1, 0, 0], [2, 1, 1]),
    "conv3d_transpose_to_size": lambda: L.conv3d_transpose(normal(1, 2, 1, 1, 2), 2, [4, 2, 2], stride=2, groups=2, data_format="NDHWC"),
    "pool3d_max": lambda: L.pool3d(normal(1, 2, 3, 2, 3), 2, pool_stride=[2, 1, 1], pool_padding=[1, 0, 0]),
    "pool3d_average": lambda: L.pool3d(normal(1, 1, 3, 3, 3), 2, "avg", 2, 1),
    "pool3d_inclusive": lambda: L.pool3d(normal(1, 3, 3, 2, 2), 2, "avg", 2, [1, 1, 0], exclusive=False, data_format="NDHWC"),
    "pool3d_ceil": lambda: L.pool3d(normal(1, 1, 3, 3, 2), 2, "avg", 2, ceil_mode=True),
    "pool3d_global": lambda: L.pool3d(normal(2, 2, 2, 1, 2), global_pooling=True),
    "bilinear_initializer_even": lambda: enlarged(4),
    "bilinear_initializer_odd": lambda: enlarged(3),
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS, ("pad2d_by_tensor",))
