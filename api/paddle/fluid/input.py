"""`fluid.embedding` and `fluid.one_hot`, whose ids need no last axis of size 1."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__, {"program.layers.lookup": "embedding=embedding_v2 one_hot=one_hot_v2"}
)
