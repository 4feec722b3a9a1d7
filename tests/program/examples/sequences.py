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
}
