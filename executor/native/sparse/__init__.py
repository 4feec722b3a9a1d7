"""Matrix products that skip the zeros of an operand which is expected to hold little else."""
