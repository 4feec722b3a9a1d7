"""Gradient clipping."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.training.clipping": """
            GradientClipBase GradientClipByGlobalNorm GradientClipByNorm GradientClipByValue
            append_gradient_clip_ops set_gradient_clip
        """
    },
)
