"""Learning rates that change with the step."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers._scope import other_layers

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.training.schedules": """
            _decay_step_counter=decay_step_counter cosine_decay exponential_decay
            inverse_time_decay linear_lr_warmup natural_exp_decay noam_decay piecewise_decay
            polynomial_decay
        """
    },
    other_layers(__name__),
)
