import json
import sys
from itertools import pairwise

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from set_lm.data.bio.conll import looks_like_conll, read_conll
from set_lm.data.bio.dataset import read_bio
from set_lm.data.bio.spans import Sentence, Span, parse_brackets, spans_of
from set_lm.data.read_options import ReadOptions
from set_lm.data.reading import Reading
from set_lm.errors import UserError
from set_lm.finetuning.config import BioConfig
from set_lm.finetuning.span_data import read_span_data
from tests import made_up
from tests.fake_hub import IMPATIENT_SET_LM, fake_hub
from tests.helpers import read_json, run

LINES = [*made_up.bracketed_sentences(20), "[Actor: I] [Action: saw] # [Theme: O] [Theme: B] ."]
SENTENCES = [parse_brackets(line, "") for line in LINES]


def read(path, **options):
    dataset = read_bio(str(path), ReadOptions(**options))
    return dataset.split(BioConfig.split_seed, dataset.groups["train"])[0]


def notes_on(path, **options):
    return " ".join(read_bio(str(path), ReadOptions(**options)).notes)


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


def unbroken(line):
    """A file without empty lines, in which a document has four sentences."""
    return "".join(
        line.format(document=number // 4, sentence=number % 4, i=i, word=word, tag=tag) + "\n"
        for number, one in enumerate(SENTENCES)
        for i, (word, tag) in enumerate(zip(one.words, one.tags, strict=True), start=1)
    )


FORMS = {
    "sentence numbers within documents": {"a.tsv": unbroken("d{document}\t{sentence}\t{word}\t{tag}")},
    "sentence numbers before documents": {"a.tsv": unbroken("{sentence}\td{document}\t{word}\t{tag}")},
    "sentence numbers that start again": {"a.tsv": unbroken("{sentence}\t{word}\t{tag}")},
    "ids of sentence and word": {"a.tsv": unbroken("{sentence}-{i}\t{word}\t{tag}")},
    "sentence ids after the words": {"a.tsv": "word\tid\ttag\n" + unbroken("{word}\t{document}_{sentence}\t{tag}")},
    "a feature of 0 and 1": {"a.txt": conll("0 {word} {tag}").replace("\n0 . ", "\n1 . ").replace("0 The", "1 The")},
    "brackets with a failed formula": {"a.txt": "\n#N/A\n".join(LINES)},
    "columns with a failed formula": {"a.tsv": conll("{word}\t{tag}") + "\nIt\tO\n#NAME?\tB-Actor\n"},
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
    "offsets and ids": {"a.tsv": conll("1-{i}\t{i}0-{i}5\t{word}\t{tag}", "#Text=I saw O\n")},
    "named ids": {"a.txt": conll("s7_w{i} {word} {tag}", "# text = I\n")},
    "conll-u with extra tokens": {
        "a.conllu": conll(
            "{i}\t{word}" + 7 * "\t_" + "\t{tag}", "# sent_id = b-1\n1-2\tThe's" + 8 * "\t_" + "\n"
        ).replace("\n3\t", "\n2.1\tunsaid" + 8 * "\t_" + "\n3\t")
    },
    "numbered without empty lines": {"a.txt": conll("{i} {word} {tag}").replace("\n\n", "\n")},
    "sentence ids without empty lines": {
        "a.tsv": "".join(
            f"s{number}\t{word}\t{tag}\n"
            for number, one in enumerate(SENTENCES)
            for word, tag in zip(one.words, one.tags, strict=True)
        )
    },
    "comments without empty lines": {"a.txt": conll("{word} {tag}", "# sent_id = 1\n").replace("\n\n", "\n")},
    "joined files": {"a.tsv": conll("NN\t{word}\t{tag}", "\ufeffPOS\tToken\tLabel\n").replace("\n\n", "\n")},
    "brackets with comments": {"a.txt": "# Format: [Role: words]\n" + "\n## checked\n".join(LINES)},
    "brackets after ids": {"a.txt": "id\tsentence\n" + "".join(f"{i}\t{line}\n" for i, line in enumerate(LINES))},
    "rejected rows": {
        "a.jsonl": "\n".join(
            json.dumps({"text": line, "answer": answer}) for line in LINES for answer in ("accept", "reject")
        )
    },
    "folder": {"a/1.txt": "\n".join(LINES[:5]), "a/2.txt": "\n".join(LINES[5:]), "a/LICENSE": "No data."},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sentences(tmp_path, form):
    expected = read(write(tmp_path, {"clean.txt": "\n".join(LINES)}))
    assert [len(expected[split]) for split in ("train", "validation", "test")] == [15, 3, 3]
    assert read(write(tmp_path, FORMS[form])) == expected


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_a_role_may_have_spaces(tmp_path, separator):
    clean = conll(separator.join(["{word}", "_", "{tag}"]))
    splits = read(write(tmp_path, {"a.txt": clean.replace("Theme", "Thing of Note")}))
    assert str(splits) == str(read(write(tmp_path, {"b.txt": clean}))).replace("Theme", "Thing of Note")


def test_a_score_is_a_word_and_no_range_of_words(tmp_path):
    test = "Leeds NNP B-Actor\n3-0 CD O\n3 CD O\npoints NNS O\n"
    splits = read(write(tmp_path, {"a/train.txt": conll("{word} {tag}"), "a/test.txt": test}))
    assert splits["test"][0].words == ("Leeds", "3-0", "3", "points")


def test_sentences_may_open_with_quantities_or_an_escaped_hash(tmp_path):
    test = [f"{count} [Theme: eggs]" for count in (2, 6, 1, 12, 3, 3)] + ["[O: #] of [Theme: eggs]"]
    splits = read(write(tmp_path, {"a/train.txt": "\n".join(LINES), "a/test.txt": "\n".join(test)}))
    assert [one.words[0] for one in splits["test"]] == ["2", "6", "1", "12", "3", "3", "#"]


def test_a_named_column_wins_and_a_column_not_taken_is_described(tmp_path):
    expected = read(write(tmp_path, {"clean.txt": "\n".join(LINES)}))
    path = write(tmp_path, {"a.tsv": "lemma\tspelling\tform\trole\tchunk\n" + conll("x{word}\t{word}\t_\t{tag}\tI-NP")})
    assert read(path, text_column="2", label_column="4") == expected
    assert read(path, text_column="Spelling", label_column="role") == expected
    assert "column 5 (NP). Column 4 holds tags too (Action, Actor, Location, Theme)" in notes_on(path)


def test_a_spreadsheets_quotes_around_a_word_go(tmp_path):
    files = {"a/train.tsv": conll("{word}\t{tag}"), "a/test.tsv": '""""\tO\nHi\tB-Actor\n'}
    assert read(write(tmp_path, files))["test"][0].words == ('"', "Hi")


def test_a_bracketed_sentence_may_open_with_a_hash(tmp_path):
    files = {"a/train.txt": "\n".join(LINES), "a/test.txt": f"# A note\n# 4 is [Actor: mine]\n{LINES[0]}"}
    path = write(tmp_path, files)
    assert [one.words[0] for one in read(path)["test"]] == ["#", "The"]
    assert "test.txt: skipped 1 comment lines (1)." in notes_on(path)


def test_rows_that_are_left_out_are_counted(tmp_path):
    records = [{"tokens": one.words, "frames": [{"predicate": 1, "tags": one.tags}]} for one in SENTENCES]
    records += [{"tokens": ["Hello"], "frames": []}, {"tokens": [], "frames": []}]
    notes = notes_on(write(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, records))}))
    assert "skipped 1 rows without a frame (22)" in notes and "skipped 1 rows without a text (23)" in notes


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ("folder", {"hub_config": "en"}, "--hub_config is for a Hub dataset"),
        ("folder", {"text_column": "2"}, "has no columns. Leave --text_column out"),
        ("seq.in", {"label_column": "2"}, "has no columns. Leave --label_column out"),
        ("conll", {"text_column": "word"}, "must be a number from 1 to 2"),
        ("conll", {"text_column": "2", "label_column": "2"}, "the same column"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(tmp_path, form, options, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path, FORMS[form]), **options)


def test_a_split_seed_with_nothing_to_cut_is_refused(bert, tmp_path):
    folder = write(tmp_path, {f"a/{name}.txt": LINES[0] for name in ("train", "dev", "test")})
    with pytest.raises(UserError, match="--split_seed is for cutting"):
        read_span_data(BioConfig(model=str(bert), out="", data=str(folder), split_seed=1))


def test_what_was_read_is_said(tmp_path, capsys):
    read(write(tmp_path, FORMS["offsets and ids"]))
    said = capsys.readouterr().err
    assert "Read 21 train sentences" in said and "--text_column '3', --label_column '4'" in said
    assert "'Actor' 21" in said and repr(LINES[0]) in said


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
        ({"a.csv": "sentence_id,words,labels\n0,The,B-X\n1,dog,I-X\n2,It,O\n"}, "Every sentence in .* is one word"),
        ({"a/train.txt": "[A: x] y", "a/train_test.txt": "[A: x] z"}, "could be the train or the test set"),
        ({"a.txt": "a B-X O\nb I-X B-X\n"}, "the roles X in both column 2 and column 3.*--label_column"),
        ({"a.txt": "a O\nb B-X\n#tag 0\nc O\n"}, "line 3: '0' is no BIO tag"),
        ({"a.txt": "a O\nb B-X B-Y\nc O\nd O\n"}, "line 2, has 3 columns"),
        ({"a.txt": "1. [A: x] y\n2. [A: z] y\n3. [A: w] y"}, "open with a rising number"),
        ({"a.txt": "".join(f"{i % 6} [A: x] y\n" for i in range(12))}, "open with a rising number"),
        ({"a.txt": "q9: [A: x] y\nq2: [A: z] y\nq1: [A: w] y"}, "an id, such as 'q9:'"),
        ({"a.txt": "# Monday\nab\t[A: x] y\n[A: z] y\ncd\t[A: w] y"}, "line 3, has no tab"),
        ({"a.txt": "[A: x] y\n# Write [A: who]"}, "line 2, opens with # but has labelled spans"),
        ({"a.txt": "a O\nb B-X unsure\nc O\nd I-X\n"}, "line 2, has 'unsure' after the tag B-X"),
        ({"a.txt": "a O\nb B-X 0.8\nc O\nd B-X 0.6\n"}, "line 2, has '0.8' after the tag B-X"),
        ({"a.txt": "7\t[A: x] y\n8\t[A: z] y"}, "add a header row"),
        ({"a.jsonl": '{"text": "a b", "tags": "B-X O"}\n{"text": "c d"}'}, "line 2, has no tags"),
        ({"a.jsonl": '{"tokens": [{"text": "a"}], "tags": ["B-X"]}'}, "where a word belongs"),
        ({"a/train.txt": "[A: x] y", "a/dev.csv": "text,gold\nx z,B-A O"}, "no labelled span in its validation set"),
        ({"a.tsv": "id\tword\ttag\n1\t\tB-X\n2\t\tO\n3\t\tO\n"}, "no words in column 2"),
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
        sentences = read_conll(lines, "here", None, None, Reading("here")) if looks_like_conll(lines) else []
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


def test_a_column_called_answer_is_not_always_a_verdict(tmp_path):
    rows = (json.dumps({"text": line, "answer": ("ignore", "reply")[i % 2]}) for i, line in enumerate(LINES))
    assert sum(map(len, read(write(tmp_path, {"a.jsonl": "\n".join(rows)})).values())) == len(LINES)
