"""The metrics that are accumulated on the host."""

import pytest

from feedline import fluid


def test_auc_starts_again_after_a_reset():
    auc, preds = fluid.metrics.Auc("auc"), [[0.8, 0.2], [0.3, 0.7]]
    auc.update(preds, [1, 0])
    auc.reset()
    auc.update(preds, [0, 1])
    assert auc.eval() == 1


def test_auc_refuses_logits():
    with pytest.raises(ValueError, match="probabilities"):
        fluid.metrics.Auc("auc").update([[1.0, -2.0]], [1])


def test_accuracy_has_no_value_after_a_reset():
    accuracy = fluid.metrics.Accuracy()
    accuracy.update(0.5, 4)
    assert accuracy.get_config() == {"name": "Accuracy", "states": {"value": 2, "weight": 4}}
    accuracy.reset()
    with pytest.raises(ValueError, match="no data"):
        accuracy.eval()
