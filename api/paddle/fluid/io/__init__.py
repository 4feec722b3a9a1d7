"""`fluid.io`: checkpoints and inference models, and the readers under their other names."""

from feedline.paddle import reader as _decorators
from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "paddle.fluid.dataloader": "BatchSampler Dataset default_collate_fn",
        "paddle.fluid.io._inference": "load_inference_model save_inference_model",
        "paddle.fluid.io._state": "load load_program_state save set_program_state",
        "paddle.fluid.io._values": """
            get_program_parameter get_program_persistable_vars
            is_belong_to_optimizer is_parameter is_persistable
        """,
        "paddle.fluid.io._variables": """
            load_params load_persistables load_vars save_params save_persistables save_vars
        """,
        "paddle.fluid.reader": "DataLoader PyReader",
        "paddle.reader": ["batch", *_decorators.__all__],
    },
)
