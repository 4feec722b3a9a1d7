"""Programs compiled for several places."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__, {"executor.compiled": "BuildStrategy CompiledProgram ExecutionStrategy"}
)
