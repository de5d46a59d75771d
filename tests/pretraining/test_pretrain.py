import re
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers
import yaml
from torch.nn.utils.rnn import pad_sequence

from set_lm import SetForPreTraining, SetModel, SetTokenizer
from set_lm.cli.parsing import parse
from set_lm.corpus.shards import Corpus
from set_lm.data.batches import to_batch
from set_lm.pretraining import objective
from set_lm.pretraining.config import ModelConfig, ObjectiveConfig
from set_lm.pretraining.examples import Masker
from set_lm.pretraining.pairs import PairSampler
from set_lm.pretraining.warm_start import project, starting_model
from set_lm.training.objective import stacked_losses
from tests import made_up
from tests.helpers import TINY_PRETRAINING, contents, json_lines, read_json, run

WITHOUT_SHAPE = TINY_PRETRAINING[TINY_PRETRAINING.index("--objective.validation_pairs") :]


def test_a_run_learns_and_writes_its_results(pretrained):
    log = json_lines((pretrained / "metrics.jsonl").read_text())
    assert [line["step"] for line in log] == list(range(10, 151, 10))
    at_the_end = np.mean([line["mlm_loss"] for line in log[-3:]])  # a single line covers only 160 tokens
    assert at_the_end < 0.6 * log[0]["mlm_loss"] and log[0]["tokens_per_s"] > 0
    assert read_json(pretrained / "metrics.json")["validation"]["mlm_loss"] < 0.7 * log[0]["mlm_loss"]
    assert yaml.safe_load((pretrained / "config.yaml").read_text())["train"]["steps"] == 150
    assert (pretrained / "loss.png").exists()
    model, report = SetForPreTraining.from_pretrained(pretrained / "final", output_loading_info=True)
    assert not report["missing_keys"]
    inputs = SetTokenizer.from_pretrained(pretrained / "final")("The dog found a good box[MASK]", return_tensors="pt")
    assert model(**inputs).prediction_logits[0, -2].argmax() == made_up.vocabulary()["."]


def test_the_fast_losses_and_scores_are_those_of_padded_examples(pretrained, corpus, tokenizer):
    model, sampler = (
        SetForPreTraining.from_pretrained(pretrained / "final"),
        PairSampler(Corpus.open(corpus), "validation", 0, 256),
    )
    examples = Masker.of(sampler, tokenizer, 0.15).draw(sampler, 0, 64).build(np.arange(64))

    def padded(values, padding=0):
        return pad_sequence(torch.from_numpy(values).long().split(examples.lengths.tolist()), True, padding)

    ids, labels, is_next = padded(examples.ids), padded(examples.token_labels, -100), torch.from_numpy(examples.labels)
    output = model(ids, ids != 0, padded(examples.segments), grammar_ids=padded(examples.grammar))
    logits, targets = output.prediction_logits[labels != -100], labels[labels != -100]
    cross_entropy = torch.nn.functional.cross_entropy
    expected = {
        "mlm_loss": cross_entropy(logits, targets).item(),
        "nsp_loss": cross_entropy(output.seq_relationship_logits, is_next).item(),
        "mlm_accuracy": (logits.argmax(1) == targets).float().mean().item(),
        "nsp_accuracy": (output.seq_relationship_logits.argmax(1) == is_next).float().mean().item(),
    }
    assert read_json(pretrained / "metrics.json")["validation"] == pytest.approx(expected, abs=1e-5)
    optimized, logged = stacked_losses(
        objective.PretrainingObjective(model, smoothing=0.1), to_batch(examples, model.device, 512)
    )
    assert logged.tolist() == pytest.approx([len(targets) * expected["mlm_loss"], 64 * expected["nsp_loss"]], rel=1e-5)
    assert optimized[0].item() == pytest.approx(
        cross_entropy(logits, targets, label_smoothing=0.1, reduction="sum").item(), rel=1e-5
    )


def test_projection_keeps_the_principal_components():
    torch.manual_seed(0)
    embeddings = torch.randn(300, 4) @ torch.randn(4, 20)
    distances = [torch.pdist(points) for points in (embeddings, project(embeddings, 4))]
    torch.testing.assert_close(*(values / values.mean() for values in distances), atol=1e-4, rtol=0)


def test_the_papers_start_is_berts_embeddings(corpus, bert, tokenizer):
    model = starting_model(ModelConfig(width=48, start="paper"), Corpus.open(corpus), tokenizer, np.arange(9), False)
    theirs = transformers.BertModel.from_pretrained(bert).get_input_embeddings().weight
    assert torch.equal(model.get_input_embeddings().weight[100:], theirs[100:])


def test_going_on_from_bert_starts_with_berts_outputs(corpus, bert, tokenizer):
    model = starting_model(ModelConfig(continue_from=str(bert)), Corpus.open(corpus), tokenizer, np.arange(9), False)
    inputs = tokenizer("The dog found a box.", return_tensors="pt")
    assert model.config.grammar == "pos"
    torch.testing.assert_close(model.bert(**inputs)[0], SetModel.from_pretrained(bert)(**inputs)[0])


@pytest.mark.parametrize(
    ("head", "is_tied"), [("BertModel", True), ("BertForMaskedLM", True), ("BertForMaskedLM", False)]
)
def test_any_bert_checkpoint_goes_on_learning(cli, corpus, bert, tmp_path, head, is_tied):
    start = shutil.copytree(bert, tmp_path / "start")
    getattr(transformers, head).from_pretrained(bert, tie_word_embeddings=is_tied).save_pretrained(start)
    options = ["--config", "set-22m", "--model.continue_from", start, "--train.steps", 80, "--train.lr", 3e-3]
    cli("pretrain", "--data", corpus, "--out", tmp_path / "run", *WITHOUT_SHAPE, *options)
    log = json_lines((tmp_path / "run" / "metrics.jsonl").read_text())
    assert log[-1]["mlm_loss"] < 0.9 * log[0]["mlm_loss"]
    head = SetForPreTraining.from_pretrained(tmp_path / "run" / "final").cls.predictions
    assert head.decoder.bias.std() > 0
    assert "width: 48" in (tmp_path / "run" / "config.yaml").read_text()


@pytest.mark.parametrize("difference", ["vocabulary", "casing"])
def test_a_checkpoint_with_another_tokenizer_is_refused(cli, corpus, bert, tmp_path, difference):
    other = shutil.copytree(bert, tmp_path / "other")
    vocabulary = made_up.vocabulary()
    if difference == "vocabulary":
        vocabulary |= {"a": vocabulary["b"], "b": vocabulary["a"]}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=difference != "casing").save_pretrained(other)
    for option in ("--model.continue_from", "--model.embeddings_from"):
        message = cli("pretrain", "--data", corpus, "--out", tmp_path / "run", option, other, fails=True)
        assert "come from another tokenizer" in message


@pytest.mark.parametrize("option", ["--model.continue_from", "--model.embeddings_from"])
def test_a_run_is_refused_once_the_model_that_it_started_from_changed(cli, corpus, bert, tmp_path, option):
    start, out = shutil.copytree(bert, tmp_path / "start"), tmp_path / "run"
    shape = TINY_PRETRAINING if option == "--model.embeddings_from" else WITHOUT_SHAPE
    command = ["pretrain", "--data", corpus, "--out", out, *shape, option, start, "--train.steps", 2]
    cli(*command)
    before = contents(out)
    transformers.BertModel(transformers.BertConfig.from_pretrained(bert)).save_pretrained(start)
    assert "has changed since, in its weights" in cli(*command, fails=True)
    shutil.copytree(bert, start, dirs_exist_ok=True)
    cli(*command)
    if option == "--model.embeddings_from":
        shutil.rmtree(start)
        cli(*command)
    assert contents(out) == before


def test_an_option_that_the_checkpoint_overrides_is_refused(cli, corpus, bert, pretrained, tmp_path):
    command = ["pretrain", "--data", corpus, "--out", tmp_path / "run", *WITHOUT_SHAPE, "--train.steps", 1]
    for option, value in {"width": 96, "layers": 6, "heads": 1, "embeddings_from": "null", "start": "paper"}.items():
        message = cli(*command, "--model.continue_from", pretrained, f"--model.{option}", value, fails=True)
        assert f"--model.{option} does not apply" in message
    cli(*command, "--config", "paper-66m", "--model.continue_from", bert, "--model.width", 48, "--model.start", "tuned")
    again = ["pretrain", "--config", tmp_path / "run/config.yaml", "--out", tmp_path / "again"]
    cli(*again, "--model.continue_from", pretrained)


def test_the_users_files_in_a_runs_folder_are_kept(cli, corpus, tmp_path):
    out, steps = tmp_path / "run", tmp_path / "run/checkpoints"
    command = ["pretrain", "--data", corpus, "--out", out, *TINY_PRETRAINING, "--train.steps", 9]
    cli(*command, "--train.save_every", 2)
    shutil.copytree(steps / "step-000000004", steps / "step-000000004-copy1")
    for path in (out / "final/notes.txt", steps / "step-000000006/notes.txt"):
        path.write_text("mine")
    before = contents(out / "final")
    (out / "metrics.json").unlink()
    cli(*command, "--train.save_every", 1, "--train.keep_checkpoints", 1)
    assert contents(out / "final") == before
    kept = ["step-000000004", "step-000000004-copy1", "step-000000006", "step-000000009"]  # the decay starts after 4
    assert sorted(path.name for path in steps.iterdir()) == kept


def test_the_paper_presets_carry_the_papers_recipe():
    for name, width in (("paper-6m", 144), ("paper-66m", 768)):
        config = parse(["pretrain", "--config", name, "--data", "d", "--out", "o"])[1]
        model, train = config.model, config.train
        assert (model.layers, model.heads, model.width, model.dropout, model.start) == (6, 6, width, 0.1, "paper")
        assert (train.optimizer, train.betas, train.batch_size, train.steps) == ("adamw", (0.9, 0.998), 2048, 113_300)
        assert config.objective == ObjectiveConfig(label_smoothing=0.1, mask_rate=0.15, softmax="full")


def test_a_dry_run_predicts_the_real_one_and_writes_nothing(cli, corpus, pretrained, tmp_path):
    options = ["--out", tmp_path / "run", *TINY_PRETRAINING, "--train.steps", 150, "--dry-run"]
    shown = dict(re.findall(r"^(\S.*?)  +(\S.*?) *$", cli("pretrain", "--data", corpus, *options), re.MULTILINE))
    figures = {name: float(shown[name].replace(",", "")) for name in ("parameters", "tokens", "passes over the corpus")}
    assert figures["parameters"] == SetForPreTraining.from_pretrained(pretrained / "final").num_parameters()
    last_line = json_lines((pretrained / "metrics.jsonl").read_text())[-1]
    assert figures["tokens"] == pytest.approx(last_line["tokens"], rel=0.03)
    pairs = Corpus.open(corpus).manifest["counts"]["pairs"]["train"]
    assert figures["passes over the corpus"] == pytest.approx(150 * 16 / pairs, abs=0.005)
    assert not (tmp_path / "run").exists()


def test_training_on_shards_imports_neither_nltk_nor_datasets(corpus, tmp_path):
    code = "import sys, set_lm.cli.main as m; sys.exit(m.main() or sorted({'nltk', 'datasets'} & {*sys.modules}) or 0)"
    run(
        sys.executable,
        "-c",
        code,
        "pretrain",
        "--data",
        corpus,
        "--out",
        tmp_path / "run",
        *TINY_PRETRAINING,
        "--train.steps",
        2,
    )
    assert (tmp_path / "run" / "final").is_dir()
