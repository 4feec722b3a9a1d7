"""Optimizers."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.training.optimizers": """
            Optimizer Adagrad Adam Momentum RMSProp SGD AdagradOptimizer=Adagrad
            AdamOptimizer=Adam MomentumOptimizer=Momentum RMSPropOptimizer=RMSProp
            SGDOptimizer=SGD
        """
    },
)
