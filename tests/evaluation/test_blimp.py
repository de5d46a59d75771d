import json
import sys

import pytest
import torch
import transformers

from set_lm import SetForMaskedLM
from set_lm.evaluation.likelihood import encode_words, pseudo_log_likelihoods
from set_lm.training.config import TrainConfig
from set_lm.training.runtime import Runtime
from tests import made_up
from tests.fake_hub import IMPATIENT_SET_LM, fake_hub, parquet
from tests.helpers import read_json, run, write_csv

SENTENCES = [text for text, _ in made_up.reviews(12)]
ROWS = [
    {"sentence_good": text, "sentence_bad": " ".join(text.split()[::-1]), "UID": uid, "linguistics_term": term}
    for text, (uid, term) in zip(SENTENCES, [("a", "binding"), ("b", "binding"), ("c", "s-selection")] * 4, strict=True)
]


def plain_likelihood(model, tokenizer, words):
    """One forward pass for each word, with the tags that the tagger gives the whole text."""
    inputs, total = tokenizer("".join(words), return_tensors="pt"), 0.0
    start = 1
    for word in words:
        pieces = slice(start, start + len(tokenizer.tokenize(word)))
        hidden = {name: values.clone() for name, values in inputs.items()}
        hidden["input_ids"][0, pieces] = tokenizer.mask_token_id
        hidden["grammar_ids"][0, pieces] = tokenizer.convert_tokens_to_ids("FENMASK")
        if isinstance(model, transformers.BertForMaskedLM):
            del hidden["grammar_ids"]
        logits = model(**hidden).logits[0, pieces]
        total -= torch.nn.functional.cross_entropy(logits, inputs["input_ids"][0, pieces], reduction="sum").item()
        start = pieces.stop
    return total


@pytest.fixture(scope="module")
def stock(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    torch.manual_seed(0)
    transformers.BertForMaskedLM.from_pretrained(bert).save_pretrained(folder)
    transformers.BertTokenizer.from_pretrained(bert).save_pretrained(folder)
    return folder


@pytest.fixture
def blimp(tmp_path):
    (tmp_path / "blimp").mkdir()
    for uid in "abc":
        lines = (json.dumps(row) + "\n" for row in ROWS if row["UID"] == uid)
        (tmp_path / "blimp" / f"{uid}.jsonl").write_text("".join(lines))
    return tmp_path / "blimp"


@pytest.mark.parametrize("is_stock", [False, True])
def test_likelihoods_equal_the_unbatched_ones(pretrained, stock, tokenizer, is_stock):
    texts = [["The", " well-known", " zyzzyva", " sleeps", "."], [], ["Dogs", "'s", " bark", ",", " too"], ["Go"]]
    model = SetForMaskedLM.from_pretrained(stock if is_stock else pretrained / "final")
    oracle = transformers.BertForMaskedLM.from_pretrained(stock) if is_stock else model
    runtime = Runtime(TrainConfig(precision="fp32", tokens_per_device=50))
    expected = [plain_likelihood(oracle, tokenizer, words) for words in texts]
    encoded = encode_words(tokenizer, list(map("".join, texts)))
    ours = pseudo_log_likelihoods(model.to(runtime.device), encoded, tokenizer.mask_token_id, runtime)
    assert ours.tolist() == pytest.approx(expected, abs=1e-3)


def test_a_pretrained_model_prefers_its_own_word_order(cli, pretrained, blimp, tmp_path):
    output = cli("evaluate", "blimp", "--model", pretrained, "--data", blimp, "--out", tmp_path / "out")
    metrics = read_json(tmp_path / "out/metrics.json")
    assert metrics["test"] == {"accuracy": 1, "pairs": 12}
    assert {name: group["pairs"] for name, group in metrics["phenomena"].items()} == {
        "argument_structure": 4,
        "binding": 8,
    }
    assert "binding" in output and "chance" in output
    swapped = [["Sentence Bad", "Sentence Good"], [], *([row["sentence_good"], row["sentence_bad"]] for row in ROWS)]
    own = write_csv(tmp_path / "own.csv", swapped, delimiter=";")
    assert ["own", "0.0", "2"] in map(
        str.split, cli("evaluate", "blimp", "--model", pretrained, "--data", own, "--pairs", 2).splitlines()
    )


def test_the_hubs_copy_gives_the_same_scores(cli, stock, blimp, tmp_path):
    files = {
        f"{uid}/train-00000-of-00001.parquet": parquet(
            {key: [r[key] for r in ROWS if r["UID"] == uid] for key in ROWS[0]}
        )
        for uid in "abc"
    }
    command = ["evaluate", "blimp", "--model", stock, "--out"]
    with fake_hub({"nyu-mll/blimp": files}, tmp_path / "home") as hub:
        run(sys.executable, "-c", IMPATIENT_SET_LM, *command, tmp_path / "hub", env=hub.env)
    cli(*command, tmp_path / "files", "--data", blimp)
    assert read_json(tmp_path / "hub/metrics.json") == read_json(tmp_path / "files/metrics.json")


def test_mistakes_are_named(cli, bert, pretrained, blimp):
    command = ["evaluate", "blimp", "--data", blimp, "--model"]
    assert "no masked-language-model head" in cli(*command, bert, fails=True)
    (blimp / "d.jsonl").write_text(json.dumps({"sentence_good": "a " * 600, "sentence_bad": "a"}))
    assert "d.jsonl, line 1, has more than the model's 512 tokens" in cli(*command, pretrained, fails=True)
    (blimp / "d.jsonl").write_text(json.dumps({"sentence_good": " ", "sentence_bad": "a"}))
    assert "d.jsonl, line 1, lacks one" in cli(*command, pretrained, fails=True)
