import json
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from seqeval import metrics as seqeval
from seqeval.scheme import IOB2

from set_lm.data.batches import to_batch
from set_lm.data.bio.raw_text import with_taggers_words
from set_lm.data.bio.spans import Sentence, parse_brackets
from set_lm.data.bio.windows import encode_sentences
from set_lm.finetuning.config import BioConfig
from set_lm.finetuning.span_data import read_span_data, span_task
from set_lm.finetuning.starting_point import starting_model, starting_tokenizer
from set_lm.finetuning.variants import DEFAULT_VARIANTS
from tests import made_up
from tests.helpers import ROOT, json_lines, launcher, read_json, run
from tests.training.test_distributed import ON_CPUS

LINES = made_up.bracketed_sentences(200)
SENTENCES = [parse_brackets(line, "") for line in LINES[:10]]


@given(
    st.lists(
        st.lists(st.sampled_from(["dog", "dropped", "\u200b", "", "[SEP]", "zzzzzzzzzzzz"]), min_size=1, max_size=20),
        min_size=1,
        max_size=3,
    ),
    st.integers(8, 20),
)
def test_windows_fit_and_label_each_word_once_at_its_first_piece(tokenizer, sentences, max_length):
    examples = encode_sentences(tokenizer, [Sentence(tuple(words)) for words in sentences], max_length)
    first_pieces = {"dog": "dog", "dropped": "drop", "\u200b": "_", "": "_", "[SEP]": "[", "zzzzzzzzzzzz": "z"}
    labelled = tokenizer.convert_ids_to_tokens(examples.ids[examples.token_labels == 0])
    assert labelled == [first_pieces[word] for words in sentences for word in words]
    assert examples.lengths.max() <= max_length
    assert all(
        window[[0, -1]].tolist() == [101, 102] for window in np.split(examples.ids, np.cumsum(examples.lengths)[:-1])
    )


@pytest.mark.parametrize(("copies", "second"), [(True, "B-Action"), (False, "I-Action")])
def test_pieces_get_their_words_label_and_the_predicate_gets_token_type_1(tokenizer, copies, second):
    sentence = Sentence(("dog", "cleaned"), parse_brackets("dog [Action: cleaned]", "").spans, predicate=(1,))
    task, _ = span_task({"train": [sentence]}, copies)
    examples = task.encode(tokenizer, "train", [sentence], 16)[0]
    assert [task.model_settings["id2label"].get(label) for label in examples.token_labels] == [
        None,
        "O",
        "B-Action",
        second,
        None,
    ]
    assert examples.segments.tolist() == [0, 0, 1, 1, 0]
    assert examples.grammar.tolist() == tokenizer(list(sentence.words), is_split_into_words=True)["grammar_ids"]


def test_bracketed_text_has_nltks_words_and_given_words_stay(bert, tmp_path):
    (tmp_path / "train.txt").write_text("[Actor: Tom's dog] [Action: didn't stay] in [Place: Rome]-like towns, sadly.")
    (tmp_path / "dev.txt").write_text("[Actor: It] left. [Actor: He], too.")
    (tmp_path / "test.txt").write_text("It B-Actor\ndidn't, O\n")
    splits = read_span_data(BioConfig(model=str(bert), out="", data=str(tmp_path))).splits
    spaced = {
        "train": "[Actor: Tom 's dog] [Action: did n't stay] in [Place: Rome] -like towns , sadly .",
        "validation": "[Actor: It] left . [Actor: He] , too .",
        "test": "[Actor: It] didn't,",
    }
    assert splits == {split: [parse_brackets(text, "")] for split, text in spaced.items()}


@given(st.lists(st.text("aA.,'\"-\u200b\ud800", min_size=1, max_size=4), max_size=5), st.data())
def test_splitting_raw_words_keeps_every_character_and_span(tokenizer, words, data):
    start = data.draw(st.integers(0, len(words)))
    raw = parse_brackets(" ".join([*words[:start], "[X: a", *words[start:], "]"]), "")
    _, split = with_taggers_words([SENTENCES[0], raw], tokenizer.annotator)
    assert all(split.words) and "".join(split.words) == "".join(raw.words)
    assert "".join(split.words[slice(*split.spans[0][1:])]) == "".join(raw.words[start:])


def test_scores_equal_seqevals_also_with_a_role_unseen_in_training():
    test = [*SENTENCES, parse_brackets("[Time: Then] [Actor: it] left", "")]
    task, notes = span_task({"train": SENTENCES, "test": test}, False)
    numbers = task.model_settings["label2id"]
    logits = np.eye(len(numbers))[[numbers.get(tag, 0) for one in test for tag in one.tags]]
    predictions = task.decode(test, logits + np.random.default_rng(0).normal(0, 0.5, logits.shape))
    pair = [one.tags for one in test], [prediction["tags"] for prediction in predictions]
    report = seqeval.classification_report(*pair, output_dict=True, mode="strict", scheme=IOB2, zero_division=0)
    scores = task.score("test", predictions)
    assert 0.2 < scores.metrics["f1"] < 0.9 and "'Time' is not in the training set" in notes[0]
    assert list(scores.metrics.values()) == pytest.approx(
        [*list(report["micro avg"].values())[:3], seqeval.accuracy_score(*pair)]
    )
    for role, theirs in scores.details["classes"].items():
        assert list(theirs.values()) == pytest.approx(list(report[role].values()))
    assert {name: scores.resampled(name, np.ones(len(test))) for name in scores.metrics} == pytest.approx(
        scores.metrics
    )


@pytest.mark.parametrize("base", ["bert", "pretrained"])
def test_every_variant_starts_as_its_base_model_unless_the_start_is_random(base, request, tmp_path):
    pytest.importorskip("spacy")
    model_name = str(request.getfixturevalue(base))
    (tmp_path / "roles.txt").write_text("\n".join(LINES[:14]))
    data = read_span_data(BioConfig(model=model_name, out="", data=str(tmp_path / "roles.txt")))
    tokenizers = {}

    def logits(**settings):
        config = BioConfig(model=model_name, out="", data="", **settings)
        if config.grammar not in tokenizers:
            tokenizers[config.grammar] = starting_tokenizer(config, data.task)
        tokenizer = tokenizers[config.grammar]
        model = starting_model(config, data, tokenizer, seed=0).eval()
        examples, _ = data.task.encode(tokenizer, "train", data.splits["train"], 64)
        with torch.no_grad():
            return torch.from_numpy(data.task.logits(model, examples, to_batch(examples, model.device, 512)))

    expected = logits()
    for name in DEFAULT_VARIANTS:
        variant = dict(zip(("grammar", "fusion", "at"), name.split("-"), strict=True))
        torch.testing.assert_close(logits(**variant), expected, atol=1e-6, rtol=0)
        assert not torch.allclose(logits(**variant, grammar_init="random"), expected, atol=1e-4)


def test_a_run_with_dependencies_learns_and_predicts_spans_of_raw_text(cli, pretrained, tmp_path):
    pytest.importorskip("spacy")
    (tmp_path / "roles.txt").write_text("\n".join(LINES))
    options = ["--model", pretrained, "--data", tmp_path / "roles.txt", "--out", tmp_path / "out", "--max_length", 16]
    shown = cli("finetune", "bio", *options, "--grammar", "dep", "--fusion", "concat", "--at", "output")
    assert read_json(tmp_path / "out/metrics.json")["test"]["f1"] > 0.9 and "Location" in shown
    assert (tmp_path / "out/confusion-test.png").exists() and any((tmp_path / "cache").rglob("spacy/*"))
    (tmp_path / "new.txt").write_text("The  dog found a good box. The cat opened a dull door.\n\n" + "dog " * 600)
    first, empty, long = json_lines(cli("predict", tmp_path / "out", tmp_path / "new.txt"))
    assert [(span["label"], span["text"]) for span in first["spans"][:3]] == [
        ("Actor", "The  dog"),
        ("Action", "found"),
        ("Theme", "a good box"),
    ]
    assert len(first["spans"]) == 6 and all(
        first["text"][span["start"] : span["end"]] == span["text"] for span in first["spans"]
    )
    assert empty == {"text": "", "spans": []} and long["spans"][-1]["end"] > 2300


def test_roles_follow_the_marked_predicate_on_two_processes(cli, bert, tmp_path, monkeypatch):
    def record(first, second):
        frames = [{"predicate": 2, "tags": first.tags + ["O"] * len(second.words)}]
        frames += [{"predicate": len(first.words) + 2, "tags": ["O"] * len(first.words) + second.tags}]
        return json.dumps({"tokens": first.words + second.words, "frames": frames})

    short = [parse_brackets(line.split(" [Theme")[0], "") for line in LINES]
    (tmp_path / "frames.jsonl").write_text("\n".join(record(*pair) for pair in pairwise(short)))
    options = [
        "--model",
        bert,
        "--data",
        tmp_path / "frames.jsonl",
        "--out",
        tmp_path / "out",
        "--train.lr",
        3e-3,
        "--train.epochs",
        20,
    ]
    assert "on 2 cpu processes" in run(*launcher(2), ROOT / "finetune/bio.py", *options, env=ON_CPUS)
    assert read_json(tmp_path / "out/metrics.json")["test"]["f1"] > 0.9
    (tmp_path / "new.txt").write_text("The dog found The cat watched")
    (answer,) = json_lines(cli("predict", tmp_path / "out", tmp_path / "new.txt"))
    frames = {frame["predicate"]["text"]: [span["text"] for span in frame["spans"]] for frame in answer["frames"]}
    assert frames == {"found": ["The dog", "found"], "watched": ["The cat", "watched"]}
    monkeypatch.chdir(tmp_path)
    for form in ("bert", "onnx") if find_spec("onnxruntime") else ("bert",):
        cli("export", "out", "--out", form, "--format", form)
        snippet = {}
        exec((tmp_path / form / "README.md").read_text().split("```python")[1].split("```")[0], snippet)
        marked = snippet["inputs"]["input_ids"][snippet["inputs"]["token_type_ids"] == 1]
        assert snippet["tokenizer"].decode(marked) == "opened"
    assert json_lines(cli("predict", "bert", "new.txt")) == [answer]
