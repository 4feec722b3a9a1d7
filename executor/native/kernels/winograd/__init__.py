"""Convolutions with a stride of one and 3 x 3 or 5 x 5 filters, in fewer multiplications.

A 6 x 6 patch of the input gives 4 x 4 outputs (2 x 2 for the larger filter) in 36 products for
each pair of channels, where the direct way takes 144 (100). See Lavin and Gray, "Fast Algorithms
for Convolutional Neural Networks".

The transforms would spread a NaN over its patch and turn infinities into NaN, so a result that is
not finite is worked out again, directly.
"""
