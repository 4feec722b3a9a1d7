"""From a loss to updated parameters: optimizers, schedules, weight decay and clipping."""
