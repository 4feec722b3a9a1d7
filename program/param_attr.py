"""How a layer's parameter is named, initialised and trained."""

from typing import Any

from feedline.program.exports import export
from feedline.program.initializers import Initializer


@export("param_attr")
class ParamAttr:
    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = True,
    ) -> None:
        if name == "":
            raise ValueError("A ParamAttr's name cannot be empty. Pass None for a generated name.")
        if not isinstance(initializer, Initializer | None):
            raise TypeError(
                f"Expected an initializer such as fluid.initializer.Xavier(), not {initializer!r}."
            )
        self.name = name
        self.initializer = initializer
        self.learning_rate = learning_rate
        self.regularizer = regularizer
        self.trainable = trainable
        self.do_model_average = do_model_average


@export("param_attr")
class WeightNormParamAttr(ParamAttr):
    """Trains a weight as a direction NAME_v and a length NAME_g, which has one for each index on
    axis `dim`, or else one in all.
    """

    def __init__(
        self,
        dim: int | None = None,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = False,
    ) -> None:
        super().__init__(name, initializer, learning_rate, regularizer, trainable, do_model_average)
        self.dim = dim

    def part(self, name: str) -> ParamAttr:
        """The options of the direction or of the length."""
        options = self.initializer, self.learning_rate, self.regularizer, self.trainable
        return ParamAttr(name, *options, self.do_model_average)


AttrLike = Any  # a ParamAttr, a name, an initializer, a regularizer, True or None; False for none


def to_param_attr(attr: AttrLike) -> ParamAttr:
    if isinstance(attr, ParamAttr):
        return attr
    if attr is None or attr is True:
        return ParamAttr()
    if isinstance(attr, str):
        return ParamAttr(name=attr)
    if isinstance(attr, Initializer):
        return ParamAttr(initializer=attr)
    if hasattr(attr, "decay"):
        return ParamAttr(regularizer=attr)
    raise TypeError(f"Expected a fluid.ParamAttr, a name or an initializer, not {attr!r}.")
