import pytest

from set_lm.jobs import run


def test_a_run_of_the_first_release_gets_its_baselines_from_evaluate(cli, expected):
    command = expected["commands"]["classifier"].split()
    assert "0.1.0 finished this run" in cli(*command)
    metrics = run("evaluate classify", model="classifier", data=command[command.index("--test") + 1])
    earlier = expected["metrics"]["classifier"]
    assert metrics["test"] == pytest.approx(earlier["test"]) and "tfidf" in metrics["baselines"]
    assert metrics["baselines"]["majority"]["test"] == pytest.approx(earlier["majority_baseline"]["test"])
