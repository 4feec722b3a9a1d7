"""The static graph: variables, ops, layers, gradients, optimizers and their file formats."""
