"""First values of parameters."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.initializers": """
            Initializer NumpyArrayInitializer Constant MSRA Normal TruncatedNormal Uniform Xavier
            ConstantInitializer=Constant MSRAInitializer=MSRA NormalInitializer=Normal
            TruncatedNormalInitializer=TruncatedNormal UniformInitializer=Uniform
            XavierInitializer=Xavier
        """
    },
)
