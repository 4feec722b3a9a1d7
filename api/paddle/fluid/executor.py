"""Running programs."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "executor.datasets": "FetchHandler",
        "executor.executor": "Executor",
        "executor.scope": "global_scope scope_guard",
    },
)
