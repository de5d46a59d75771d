"""What a fine-tuning folder promises: current results, honest scores, and the user's files left alone."""

import json
import shutil

import pytest
import torch
import transformers

from set_lm.settings.presets import presets
from tests import made_up
from tests.helpers import contents, read_json, weights, write_csv

REVIEWS = made_up.reviews(120)
QUICK = ["--train.epochs", 1, "--train.precision", "fp32"]


@pytest.fixture
def classify(bert, tmp_path):
    data = write_csv(tmp_path / "data.csv", [("text", "label"), *REVIEWS[:100]])
    return ["classify", "--model", bert, "--data", data, "--out", tmp_path / "out", *QUICK]


@pytest.fixture
def bio(bert, tmp_path):
    (tmp_path / "roles.txt").write_text("\n".join(made_up.bracketed_sentences(30)))
    return ["bio", "--model", bert, "--data", tmp_path / "roles.txt", "--out", tmp_path / "out", *QUICK]


def edit_json(path, **changes):
    path.write_text(json.dumps(read_json(path) | changes))


@pytest.mark.parametrize("job", [["finetune"], ["compare", "--seeds", 1, "--variants", "none"]], ids=lambda job: job[0])
def test_results_are_refused_once_the_bases_config_or_tokenizer_changed(cli, classify, bert, tmp_path, job):
    command = [job[0], *classify, *job[1:]]
    cli(*command)
    before = contents(tmp_path / "out")
    for number, (file, changes) in enumerate(
        [
            ("config.json", {"hidden_act": "relu"}),
            ("config.json", {"num_attention_heads": 4}),
            ("tokenizer_config.json", {"do_lower_case": False}),
            ("tokenizer.json", {"normalizer": None}),
        ]
    ):
        base = shutil.copytree(bert, tmp_path / f"base-{number}")
        edit_json(base / file, **changes)
        assert f"has changed since, in its {file}" in cli(*command, "--model", base, fails=True)
    moved = shutil.copytree(bert, tmp_path / "moved")
    edit_json(moved / "config.json", transformers_version="4.0.0")
    cli(*command, "--model", moved)
    assert contents(tmp_path / "out") == before


def test_an_overlap_stands_beside_the_score_everywhere(cli, classify, tmp_path):
    out, test = tmp_path / "out", write_csv(tmp_path / "test.csv", [("text", "label"), *REVIEWS[93:]])
    first, again = (cli("finetune", *classify, "--test", test) for _ in range(2))
    (overlap,) = read_json(out / "metrics.json")["overlaps"]
    assert overlap.startswith("7 of 27 test") and overlap in first and overlap in again
    (run,) = out.glob("runs/*")
    assert read_json(run / "metrics.json")["overlaps"] == [overlap]
    cli("export", out, "--out", tmp_path / "export")
    assert overlap in (tmp_path / "export/README.md").read_text().partition("## Scores")[2].partition("## Data")[0]

    out = tmp_path / "comparison"
    for _ in range(2):
        assert overlap in cli("compare", *classify, "--test", test, "--out", out, "--seeds", 1, "--variants", "none")
    assert read_json(out / "metrics.json")["overlaps"] == [overlap] and overlap in (out / "report.html").read_text()


def test_a_better_run_leaves_the_users_files_in_final(cli, classify, tmp_path):
    final, command = tmp_path / "out/final", ["finetune", *classify, "--train.epochs", 12]
    cli(*command, "--train.lr", 0)
    (final / "onnx").mkdir()
    for name in ("notes.txt", "onnx/model.onnx", ".hidden"):
        (final / name).write_text("mine")
    edit_json(final / "config.json", id2label={"0": "no", "1": "yes"})
    before = contents(final)

    cli(*command, "--train.lr", "0,1e-9")
    assert contents(final) == before, "The best model is the same, so the edit still fits it."
    cli(*command, "--train.lr", "0,1e-9,3e-3", "--seeds", 2)
    best = read_json(tmp_path / "out/metrics.json")["best_run"]
    assert best.startswith("runs/lr-0.003") and (final / ".hidden").exists()
    mine = {"notes.txt": b"mine", "onnx/model.onnx": b"mine", "edited-1/config.json": before["config.json"]}
    assert contents(final) == contents(tmp_path / "out" / best / "final") | mine


def test_a_finished_run_drops_its_checkpoints(cli, classify, tmp_path):
    cli("finetune", *classify, "--train.save_every", 1)
    (run,) = (tmp_path / "out").glob("runs/*")
    assert (run / "final").is_dir() and not (run / "checkpoints").exists()


def test_no_setting_of_an_earlier_task_reaches_the_next(cli, classify, bio, corpus, tmp_path):
    earlier = tmp_path / "earlier"
    table = ["--grammar", "pos", "--fusion", "concat", "--at", "output"]
    cli("finetune", *classify, "--out", earlier, "--classifier_size", 16, *table)
    edit_json(earlier / "final/config.json", classifier_dropout=0.5, finetuning_task="reviews")
    pretraining = ["pretrain", "--data", corpus, "--train.steps", 1, "--train.batch_size", 16, "--model.continue_from"]
    for number, command in enumerate([["finetune", *bio, "--grammar", "none", "--model"], pretraining]):
        configs = []
        for base in (classify[2], earlier):
            out = tmp_path / f"{number}-{base.name}"
            cli(*command, base, "--out", out)
            configs.append(read_json(out / "final/config.json") | {"history": None})
        assert configs[0] == configs[1]


def test_the_grammar_table_has_a_rate_of_its_own(cli, classify, bert, tmp_path):
    """Adam's first step moves each weight that has a gradient by the learning rate."""
    one_step = [*classify, "--grammar", "pos", "--train.batch_size", 100, "--train.weight_decay", 0, "--train.lr", 1e-3]
    one_step += ["--train.recipe", "plain"]
    start = transformers.BertModel.from_pretrained(bert).embeddings.word_embeddings.weight
    for options, rate in (([], 5e-3), (["--train.grammar_lr", 0.02], 0.02), (["--train.grammar_lr", 0], 0)):
        cli("finetune", *one_step, *options, "--out", tmp_path / str(rate))
        trained = weights(tmp_path / str(rate))
        moves = trained["bert.grammar_table.weight"], trained["bert.embeddings.word_embeddings.weight"] - start
        assert [torch.abs(move).max().item() for move in moves] == pytest.approx([rate, 1e-3], rel=0.01)


@pytest.mark.parametrize(
    ("job", "options"),
    [
        ("finetune classify", "--tagger nltk"),
        ("finetune classify", "--tagger spacy --grammar dep"),
        ("finetune classify", "--grammar_init random"),
        ("finetune classify", "--train.grammar_lr 0.1 --grammar none"),
        ("finetune classify", "--fusion add"),
        ("finetune bio", "--tagger spacy --config paper"),
        ("compare classify", "--grammar_init random --variants none"),
        ("compare bio", "--at input"),
    ],
)
def test_an_option_with_nothing_to_act_on_is_refused(cli, request, tmp_path, job, options):
    command, kind = job.split()
    message = cli(command, *request.getfixturevalue(kind), *options.split(), fails=True)
    assert f"{options.split()[0]} does not apply" in message and not (tmp_path / "out").exists()


def test_presets_and_a_runs_config_may_hold_unused_settings_but_a_users_file_may_not(cli, bio, tmp_path):
    cli("finetune", *bio, "--config", "paper")
    cli("finetune", *bio, "--config", presets("bio")["paper"])
    cli("finetune", "bio", "--config", tmp_path / "out/config.yaml", "--out", tmp_path / "again")
    (tmp_path / "mine.yaml").write_text("tagger: null\ntrain: {grammar_lr: 0.1}")
    mine = [*bio, "--config", tmp_path / "mine.yaml", "--out", tmp_path / "mine"]
    assert f"train.grammar_lr in {tmp_path / 'mine.yaml'} does not apply" in cli("finetune", *mine, fails=True)
    cli("compare", *mine, "--grammar_init", "random", "--tagger", "nltk", "--seeds", 1, "--variants", "pos-add-input")


def test_the_held_out_share_may_change_only_if_the_split_stays(cli, classify):
    cli("finetune", *classify, "--dev_share", 0.2)
    cli("finetune", *classify, "--dev_share", 0.20001)
    assert "holds another run" in cli("finetune", *classify, "--dev_share", 0.3, fails=True)
