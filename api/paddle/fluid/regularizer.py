"""Weight decay."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.training.regularizers": """
            L1Decay L2Decay L1DecayRegularizer=L1Decay L2DecayRegularizer=L2Decay
        """
    },
)
