"""Training or extending a vocabulary, and pretraining with it."""

import shutil
from collections import Counter

import numpy as np
import pytest
import tokenizers
import torch
import transformers

from set_lm import SetForPreTraining, SetTokenizer, jobs
from set_lm.corpus.shards import Corpus
from set_lm.corpus.vocabulary import counting, vocabulary, wordpiece
from set_lm.errors import UserError
from set_lm.pretraining.config import ModelConfig
from set_lm.pretraining.new_pieces import splits
from set_lm.pretraining.warm_start import starting_model
from tests import made_up
from tests.helpers import TINY_PRETRAINING, contents, write_csv

LINES = [*made_up.sentences(200), *(f"The {one} opened a Café in Zürich." for one in made_up.ANIMALS)]


@pytest.fixture
def build(tmp_path, bert, monkeypatch):
    monkeypatch.setitem(vocabulary._BERTS, False, str(bert))
    (tmp_path / "text.txt").write_text("\n".join(LINES), "utf-8")

    def run(name, size, source="text.txt", **options):
        return jobs.run("vocabulary", sources=[tmp_path / source], size=size, out=tmp_path / name, **options)

    return run


def prepared(cli, folder):
    out = folder.with_name("corpus")
    cli("prepare", folder.with_name("text.txt"), "--out", out, "--tokenizer", folder, "--workers", 1)
    return Corpus.open(out)


def test_a_vocabulary_has_the_size_the_tag_rows_and_the_texts_words(build, tmp_path):
    record = build("small", 240)
    assert record["size"] == len(SetTokenizer.from_bert(tmp_path / "small")) == 240
    assert build("large", 5000)["tokens_per_word"] == 1 < record["tokens_per_word"]
    tokenizer = SetTokenizer.from_bert(tmp_path / "large")
    assert tokenizer.tokenize("The Café in Zürich") == ["the", "café", "in", "zürich"]
    assert "[UNK]" not in tokenizer.tokenize("Quiz #42?")
    assert tokenizer("The dog[MASK]")["input_ids"][-2:] == [103, 102]
    build("cased", 5000, cased=True)
    assert SetTokenizer.from_bert(tmp_path / "cased").tokenize("The Café") == ["The", "Café"]


def test_the_same_text_gives_the_same_vocabulary_in_any_form_and_order(build, tmp_path, monkeypatch):
    write_csv(tmp_path / "text.csv", [["body"], *([line] for line in reversed(LINES))])
    build("0", 260)
    monkeypatch.setattr(counting, "_MOST_HELD_CHARS", 500)
    for number in range(1, 5):
        build(str(number), 260, "text.csv")
    assert len({(tmp_path / str(number) / "tokenizer.json").read_bytes() for number in range(5)}) == 1


def test_the_counts_of_a_large_text_are_scaled_down(monkeypatch):
    words = Counter({"harbour": 3 * 10**9, "lantern": 2 * 10**9, "oar": 5})
    monkeypatch.setattr(wordpiece, "_MOST_WORDS_FED", 1000)
    assert {*wordpiece.new_pieces(words, 300, cased=False)} & words.keys() == {"harbour", "lantern"}


def test_bad_requests_are_refused_and_change_nothing(build, bert, tmp_path):
    record, before = build("ours", 240), contents(tmp_path)
    assert build("ours", 240) == record
    known = len(made_up.vocabulary())
    for message, (name, size, options) in {
        "size was 240 and is now 250": ("ours", 250, {}),
        "holds other files": (".", 250, {}),
        r"need 2\d\d rows": ("new", 150, {}),
        f"give --size {known + 10}": ("new", 10, {"extend": str(bert)}),
        "--cased does not apply": ("new", 900, {"extend": str(bert), "cased": True}),
    }.items():
        with pytest.raises(UserError, match=message):
            build(name, size, **options)
    assert contents(tmp_path) == before
    (tmp_path / "blank.txt").write_text(" \n")
    with pytest.raises(UserError, match="no words"):
        build("new", 240, "blank.txt")


def test_a_new_piece_starts_from_the_pieces_that_bert_splits_it_into(cli, build, bert, tmp_path):
    build("ours", 5000)
    corpus = prepared(cli, tmp_path / "ours")
    shutil.rmtree(tmp_path / "ours")  # the corpus knows what it needs
    tokenizer = corpus.load_tokenizer()
    model = starting_model(ModelConfig(width=48, start="paper"), corpus, tokenizer, np.arange(9), False)
    theirs, rows = transformers.BertModel.from_pretrained(bert).get_input_embeddings().weight, made_up.vocabulary()
    expected = {"dog": "dog", "opened": "open ##ed", "##é": "##e", "café": "c ##a ##f ##e", "##or": "##o ##r"}
    for piece, parts in expected.items():
        ours = model.get_input_embeddings().weight[tokenizer.get_vocab()[piece]]
        torch.testing.assert_close(ours, theirs[[rows[part] for part in parts.split()]].mean(0))

    cli("pretrain", "--data", corpus.folder, "--out", tmp_path / "run", *TINY_PRETRAINING, "--train.steps", 2)
    assert SetForPreTraining.from_pretrained(tmp_path / "run/final").config.vocab_size == len(tokenizer)
    assert not any(str(bert).encode() in file for file in contents(tmp_path / "run/final").values())


def test_pieces_can_start_from_a_tokenizer_of_another_kind():
    theirs = ["<pad>", "<unk>", "<s>", "</s>", "<mask>", "▁", "▁sail", "or", "sail"]
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in theirs], unk_id=1))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    backend.enable_padding(length=8)
    roles = dict(zip(["pad_token", "unk_token", "cls_token", "sep_token", "mask_token"], theirs, strict=False))
    source = transformers.TokenizersBackend(tokenizer_object=backend, **roles)
    ours = ["[MASK]", "[SEP]", "[CLS]", "[UNK]", "[PAD]", "sailor", "##or"]
    found = splits(transformers.BertTokenizer(vocab={piece: row for row, piece in enumerate(ours)}), source)
    assert found == [[4], [3], [2], [1], [0], [6, 7], [5, 7]]


@pytest.mark.parametrize("kind", ["SET", "untied BERT"])
def test_a_model_goes_on_with_its_extended_vocabulary(cli, build, bert, pretrained, tmp_path, kind):
    start, rows = pretrained / "final", made_up.vocabulary()
    if kind != "SET":
        start = shutil.copytree(bert, tmp_path / "start")
        transformers.BertForMaskedLM.from_pretrained(bert, tie_word_embeddings=False).save_pretrained(start)
    record = build("ours", len(rows) + 4, extend=str(start))
    assert record["tokens_per_word"] < record["tokens_per_word_before"]
    corpus = prepared(cli, tmp_path / "ours")
    tokenizer = corpus.load_tokenizer()
    assert rows.items() < tokenizer.get_vocab().items() and tokenizer.tokenize("Zürich opened") == ["zurich", "opened"]

    model = starting_model(ModelConfig(continue_from=str(start)), corpus, tokenizer, np.arange(9), False)
    before, inputs = SetForPreTraining.from_pretrained(start), tokenizer("The dog found a box.", return_tensors="pt")
    torch.testing.assert_close(model(**inputs).prediction_logits[..., : len(rows)], before(**inputs).prediction_logits)
    for table in (model.get_input_embeddings().weight, model.get_output_embeddings().weight):
        torch.testing.assert_close(table[tokenizer.get_vocab()["opened"]], table[[rows["open"], rows["##ed"]]].mean(0))

    options = ["--model.continue_from", start, "--train.steps", 2, "--train.batch_size", 4]
    cli("pretrain", "--data", corpus.folder, "--out", tmp_path / "run", *options)
    saved, report = SetForPreTraining.from_pretrained(tmp_path / "run/final", output_loading_info=True)
    assert saved.config.vocab_size == len(rows) + 4 and not any(report.values())
