"""Layers over batches of sequences."""

from feedline import fluid

L = fluid.layers


EXAMPLES = {
    **{
        f"sequence_pool_{kind}": lambda x, kind=kind: L.sequence_pool(x.sequences(2, 2), kind)
        for kind in ("average", "sum", "sqrt", "max", "first", "last")
    },
    **{
        f"sequence_pool_{kind}_long": lambda x, kind=kind: L.sequence_pool(x.sequences(1000), kind)
        for kind in ("sum", "max")
    },
    "sequence_pool_nested": lambda x: L.sequence_pool(
        L.sequence_pool(x.sequences(2, lengths=[[2, 1], [1, 2, 3]]), "max"), "average"
    ),
    "sequence_conv": lambda x: L.sequence_conv(x.sequences(2), 3, 4),
    "sequence_conv_ahead": lambda x: L.sequence_conv(x.sequences(2), 3, 2, padding_start=1),
    "sequence_softmax": lambda x: L.sequence_softmax(x.sequences(1)),
    "sequence_reverse": lambda x: L.sequence_reverse(x.sequences(2)),
    "sequence_expand_as": lambda x: L.sequence_expand_as(x(5, 2), x.sequences(1)),
    "sequence_pad": lambda x: L.sequence_pad(x.sequences(2), x.given([9.0], gradient=False), 4),
    "sequence_unpad": lambda x: L.sequence_unpad(x(3, 4, 2), x.given([2, 0, 4])),
    "sequence_mask": lambda x: L.sequence_mask(x.given([2, 0, 3])),
    "lod_reset": lambda x: L.lod_reset(x(6, 2), target_lod=[0, 4, 6]),
    "lod_append": lambda x: L.lod_append(x.sequences(2), range(7)),
    "sequence_expand_rows": lambda x: L.sequence_expand(x(5, 2), x.sequences(1)),
    "sequence_expand": lambda x: L.sequence_expand(
        x.sequences(2), x.sequences(1, lengths=[[1, 2, 0, 1, 2]])
    ),
    "sequence_concat": lambda x: L.sequence_concat(
        [x.sequences(2), x.sequences(2, lengths=[[1, 2, 0, 0, 3]])]
    ),
    "sequence_slice": lambda x: L.sequence_slice(
        x.sequences(2), x.given([0, 1, 0, 0, 0]), x.given([0, 2, 0, 0, 1])
    ),
    "sequence_reshape": lambda x: L.sequence_reshape(x.sequences(4), 2),
    "sequence_scatter": lambda x: L.sequence_scatter(
        x(2, 3), x.given([[2], [2], [0]], [[2, 1]]), x(3, 1)
    ),
    "sequence_enumerate": lambda x: L.sequence_enumerate(
        x.given([[4], [5], [6]], [[2, 0, 1]]), 2, 9
    ),
    "row_conv": lambda x: L.row_conv(x.sequences(2), 2),
    "row_conv_padded": lambda x: L.row_conv(x(2, 3, 2), 1),
    "im2sequence": lambda x: L.im2sequence(x(2, 2, 4, 5), [2, 3], [2, 1], [1, 0, 0, 1]),
    "im2sequence_sized": lambda x: L.im2sequence(
        x(2, 2, 4, 5), 2, 1, 0, x.given([[8, 5], [5, 9]]), 2
    ),
}

READS_VALUES = {"im2sequence_sized", "sequence_mask", "sequence_slice", "sequence_unpad"}
