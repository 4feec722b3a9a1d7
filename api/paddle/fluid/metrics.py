"""Metrics that are accumulated on the host, over fetched values."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__, {"program.metrics": "Accuracy Auc CompositeMetric MetricBase Precision Recall"}
)
