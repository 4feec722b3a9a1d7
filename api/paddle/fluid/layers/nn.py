"""The bulk of the layers."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers._scope import other_layers

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.layers.activations": """
            elu hard_sigmoid hard_swish leaky_relu log pow relu relu6 sign softmax swish
        """,
        "program.layers.compare": "logical_and logical_not logical_or logical_xor",
        "program.layers.dense": "dropout fc layer_norm",
        "program.layers.image": "batch_norm conv2d conv2d_transpose pool2d",
        "program.layers.indexing": "gather pad slice split strided_slice topk unstack",
        "program.layers.lookup": "embedding one_hot",
        "program.layers.losses": "label_smooth log_loss",
        "program.layers.math": """
            clip clip_by_norm cos_sim elementwise_add elementwise_div elementwise_floordiv
            elementwise_max elementwise_min elementwise_mod elementwise_mul elementwise_pow
            elementwise_sub l2_normalize matmul mean mul reduce_max reduce_mean reduce_min
            reduce_prod reduce_sum scale sum
        """,
        "program.layers.sequence": "lod_reset",
        "program.layers.shapes": "expand flatten reshape shape squeeze stack transpose unsqueeze",
        "program.layers.tensor": "autoincreased_step_counter gaussian_random uniform_random",
    },
    other_layers(__name__),
)
