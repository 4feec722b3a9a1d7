"""Convolutions with a stride of one and 3 x 3 or 5 x 5 filters, in fewer multiplications.

A patch of 4 x 4 outputs takes 36 or 64 products for each pair of channels, where the direct way
takes 144 or 400. This is Winograd's minimal filtering. Its rounding error is about 6e-7 or 2e-6 of
a typical result.

The transforms would spread a NaN over its patch and turn infinities into NaN, so a result that is
not finite is worked out again, directly.
"""
