import json
import sys
from itertools import pairwise

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from set_lm.finetuning.bio.conll import looks_like_conll, read_conll
from set_lm.finetuning.bio.spans import Sentence, Span, parse_brackets, spans_of
from set_lm.finetuning.bio.splits import read_bio
from set_lm.finetuning.config import BioConfig
from set_lm.support.errors import UserError
from tests import made_up
from tests.fake_hub import IMPATIENT_SET_LM, fake_hub
from tests.helpers import read_json, run

LINES = [*made_up.bracketed_sentences(20), "[Actor: I] [Action: saw] # [Theme: O] [Theme: B] ."]
SENTENCES = [parse_brackets(line, "") for line in LINES]


def read(path, **options):
    return read_bio(BioConfig(model="", out="", data=str(path), **options), [], [])


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder / next(iter(files)).split("/")[0]


def conll(line, before="", tags=lambda sentence: sentence.tags):
    blocks = (enumerate(zip(one.words, tags(one), strict=True), start=1) for one in SENTENCES)
    return "\n".join(
        before + "".join(line.format(i=i, word=word, tag=tag) + "\n" for i, (word, tag) in block) for block in blocks
    )


def iob1(sentence):
    tags = ["O", *sentence.tags]
    return [tag if tag == "O" or before[2:] == tag[2:] else f"I{tag[1:]}" for before, tag in pairwise(tags)]


def bioes(sentence):
    tags = sentence.tags
    for role, start, end in sentence.spans:
        tags[end - 1] = f"{'S' if end - start == 1 else 'E'}-{role}"
    return tags


FORMS = {
    "brackets as typed": {
        "a.txt": "\ufeff" + "\r\n\r\n".join(LINES).replace("] .", "].").replace("[Actor:", "[ actor :", 2)
    },
    "csv": {
        "a.csv": "id;answer_annotation;text\n" + "".join(f'1;"{line.replace(":", " :")}";plain\n' for line in LINES)
    },
    "conll": {"a.txt": conll("{word} {tag}")},
    "tag first": {"a.bio": conll("{tag}\t{word}")},
    "conll 2003": {"a.txt": "-DOCSTART- -X- -X- O\n\n" + conll("{word} NN I-NP {tag}", tags=iob1)},
    "numbered": {
        "a.tsv": "id\tword\ttag\tnote\n" + conll("{i}\t{word}\t{tag}\t_", "# text = a [comment: here]\n", bioes)
    },
    "json lines": {"a.jsonl": "\n".join(json.dumps({"Tokens": one.words, "ner_tags": one.tags}) for one in SENTENCES)},
    "seq.in": {
        f"a/seq.{end}": "\n".join(" ".join(getattr(one, part)) + " " for one in SENTENCES)
        for end, part in (("in", "words"), ("out", "tags"))
    },
    "folder": {"a/1.txt": "\n".join(LINES[:5]), "a/2.txt": "\n".join(LINES[5:]), "a/LICENSE": "No data."},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sentences(tmp_path, form):
    expected = read(write(tmp_path, {"clean.txt": "\n".join(LINES)}))
    assert [len(expected[split]) for split in ("train", "validation", "test")] == [15, 3, 3]
    assert read(write(tmp_path, FORMS[form])) == expected


def test_the_papers_example():
    sentence = parse_brackets("[Actor: He] [Action: sat down] [Location: on a stone].", "")
    assert sentence.words == ("He", "sat", "down", "on", "a", "stone", ".")
    assert sentence.tags == ["B-Actor", "B-Action", "I-Action", "B-Location", "I-Location", "I-Location", "O"]
    assert parse_brackets("[Time: at 6:30 [sic]]", "") == Sentence(
        ("at", "6:30", "[", "sic", "]"), (Span("Time", 0, 5),)
    )


def test_given_splits_are_kept_and_a_missing_one_is_cut_from_training(tmp_path):
    splits = read(write(tmp_path, {"a/engtrain.bio": "\n".join(LINES[1:]), "a/TestSet/x.txt": LINES[0]}))
    assert splits["test"] == SENTENCES[:1] and len(splits["validation"]) == 3 and len(splits["train"]) == 17


def test_a_word_that_holds_a_splits_name_or_a_bracket_misleads_nothing(tmp_path):
    files = {"a/train.txt": conll("{word} {tag}") + "\n[Photo: O\n", "a/constraints_test.txt": LINES[0]}
    splits = read(write(tmp_path, files | {"a/eng.testa": LINES[1]}))
    assert splits["test"] == SENTENCES[:1] and splits["validation"] == SENTENCES[1:2]
    assert splits["train"] == [*SENTENCES, Sentence(("[Photo:",))]


def test_a_sentences_predicates_stay_in_one_split(tmp_path):
    records = [
        {"tokens": one.words, "frames": [{"predicate": i, "tags": one.tags} for i in (1, 2)]} for one in SENTENCES
    ]
    splits = read(write(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, records))}))
    assert [one.predicate for one in splits["test"]] == [(1,), (2,)] * 3
    assert not {one.words for one in splits["test"]} & {one.words for one in splits["train"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "[A: x]\n[Actor: He [Action: sat]"}, r"a\.txt, line 2: \[Actor is not closed"),
        ({"a.txt": "[A: x]\n\n[Actor: He"}, r"line 3: \[Actor is never closed"),
        ({"a.txt": "[A: x] y]"}, "line 1: a ] closes no bracket"),
        ({"a.txt": "Plain text.\nMore of it."}, "neither"),
        ({"a.txt": "a O\nb B-X\nc O\nd O\ne\nf O\n"}, "line 5, has 1 columns"),
        ({"a.txt": "a O\nb B-X\nc O\nd O\ne 0\nf O\n"}, "line 5: '0' is no BIO tag"),
        ({"a.jsonl": '{"tokens": ["a", "b"], "tags": ["O"]}'}, "line 1 has 2 words and 1 tags"),
        (
            {"a.jsonl": '{"tokens": ["a"], "frames": [{"predicate": 1, "tags": ["B-V"]}]}'},
            r"line 1: the predicate \[1\]",
        ),
        ({"a.jsonl": '{"tokens": ["a"], "frames": 1}'}, "line 1: its frames must be a list"),
        ({"a.csv": "sentence_id,words,labels\n0,The,B-X\n0,dog,I-X\n1,It,O\n"}, "Every sentence in .* is one word"),
        ({"a/train.txt": "[A: x] y", "a/train_test.txt": "[A: x] z"}, "could be the train or the test set"),
        ({"a/seq.in": "a\nb c\n", "a/seq.out": "B-X\n"}, "line 2, has 2 words and 0 tags"),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path, files))


@given(st.lists(st.sampled_from(["[", "]", "[A:", "[b c :", ":", " ", "x", "O"]), max_size=12).map("".join))
def test_any_brackets_give_valid_spans_or_an_error(text):
    try:
        sentence = parse_brackets(text, "here")
    except UserError as error:
        assert str(error).startswith("here: ")
    else:
        assert spans_of(sentence.tags) == sentence.spans


@given(
    st.lists(
        st.lists(st.sampled_from(["O", "B-X", "I-X", "#", "w", "1", "-DOCSTART-"]), max_size=3).map(" ".join),
        max_size=9,
    )
)
def test_any_columns_give_valid_spans_or_an_error(lines):
    try:
        sentences = read_conll(lines, "here", None) if looks_like_conll(lines) else []
    except UserError as error:
        assert str(error).startswith("here")
    else:
        assert all(spans_of(sentence.tags) == sentence.spans for sentence in sentences)


def test_hub_datasets_and_their_parquet_files_name_their_numbered_tags(bert, tmp_path):
    names = sorted({tag for one in SENTENCES for tag in one.tags})
    features = datasets.Features(
        tokens=datasets.List(datasets.Value("string")), ner_tags=datasets.List(datasets.ClassLabel(names=names))
    )
    columns = {
        "tokens": [one.words for one in SENTENCES],
        "ner_tags": [list(map(names.index, one.tags)) for one in SENTENCES],
    }
    datasets.Dataset.from_dict(columns, features).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == read(write(tmp_path, {"clean.txt": "\n".join(LINES)}))
    files = dict.fromkeys(
        ["data/train-00000-of-00001.parquet", "data/test-00000-of-00001.parquet"], (tmp_path / "a.parquet").read_bytes()
    )
    with fake_hub({"some/roles": files}, tmp_path / "home") as hub:
        options = ["--model", bert, "--data", "hf:some/roles", "--out", tmp_path / "out", "--train.epochs", 1]
        run(sys.executable, "-c", IMPATIENT_SET_LM, "finetune", "bio", *options, env=hub.env)
    assert read_json(tmp_path / "out/metrics.json")["details"]["test"]["classes"]["Actor"]["support"] == 21
