"""The older way to run on several places."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "executor.compiled": "BuildStrategy ExecutionStrategy",
        "executor.parallel_executor": "ParallelExecutor",
    },
)
