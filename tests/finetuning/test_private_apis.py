"""The private names of other libraries that fine-tuning relies on."""

import evaluate

from set_lm.finetuning.glue_metric import Glue


def test_evaluate_still_calls_the_two_methods_that_glue_overrides(monkeypatch):
    for name in ("_info", "_compute"):
        assert hasattr(evaluate.Metric, name), f"evaluate.Metric.{name} is gone; update finetuning/glue_metric.py."
    monkeypatch.setattr(Glue, "_compute", lambda self, predictions, references: {"seen": [predictions, references]})
    result = Glue("sst2").compute(predictions=[1], references=[0])
    assert result == {"seen": [[1], [0]]}, "evaluate no longer passes both lists to _compute; update glue_metric.py."
