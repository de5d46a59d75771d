import errno
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from set_lm import SetTokenizer
from set_lm.corpus import blocks, documents, merge, sources
from set_lm.corpus.deduplication import SeenSentences
from set_lm.corpus.inspection import mean_sentence_words
from set_lm.corpus.shards import Corpus
from set_lm.errors import UserError
from set_lm.text.tags import PENN_TAGS, WORD_START
from tests import made_up, reference
from tests.fake_hub import IMPATIENT_SET_LM, fake_hub, parquet
from tests.helpers import contents, json_lines, read_json, run, started, wait_until
from tests.text.test_tokenizer import TEXTS

DOCUMENTS = made_up.documents(60)
SMALL_BLOCKS = """
import sys
from set_lm import SetTokenizer
from set_lm.corpus import blocks, documents, merge, sources
documents.PASSAGE_CHARS, sources.BLOCK_CHARS, blocks.BLOCK_CHARS, merge.SHARD_TOKENS = 1500, 3000, 3000, 2000
from set_lm.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def prepare(cli, bert, tmp_path):
    def run_prepare(*arguments, out="out", **options):
        return cli("prepare", "--out", tmp_path / out, "--tokenizer", bert, "--workers", 1, *arguments, **options)

    return run_prepare


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(documents, "PASSAGE_CHARS", 1500)
    monkeypatch.setattr(sources, "BLOCK_CHARS", 3000)
    monkeypatch.setattr(blocks, "BLOCK_CHARS", 3000)
    monkeypatch.setattr(merge, "SHARD_TOKENS", 2000)


@pytest.fixture
def text(tmp_path):
    """Small files, and a large one that repeats some of them."""
    (tmp_path / "text").mkdir()
    for number, document in enumerate(DOCUMENTS[:20]):
        (tmp_path / "text" / f"{number:02}.txt").write_text(document)
    (tmp_path / "text" / "large.txt").write_text("\n\n".join(DOCUMENTS[15:]))
    return tmp_path / "text"


def write_documents(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def test_shards_hold_the_references_ids_and_tags(prepare, cli, bert, tmp_path):
    texts = [*TEXTS, *made_up.sentences(3)]
    prepare(write_documents(tmp_path / "a.jsonl", [*texts, "\ud800"]))
    stock = transformers.BertTokenizer.from_pretrained(bert, split_special_tokens=True)
    assert json_lines(cli("inspect", tmp_path / "out", "--jsonl")) == [
        {"doc": doc, "tokens": stock.convert_ids_to_tokens(ids), "tags": [PENN_TAGS.tokens[tag] for tag in tags]}
        for doc, text in enumerate(texts)
        for ids, tags in reference.encode(text, stock.backend_tokenizer)
    ]


def test_the_first_piece_of_each_word_is_marked(prepare, tmp_path):
    prepare(write_documents(tmp_path / "a.jsonl", ["The dog-cat dropped, gonna go."]))
    corpus = Corpus.open(tmp_path / "out")
    (shard,), names = corpus.shards, corpus.load_tokenizer().convert_ids_to_tokens
    words = np.split(shard.tokens, np.flatnonzero(shard.tags >= WORD_START)[1:])
    assert ["".join(names(word)).replace("##", "") for word in words] == [
        "the",
        "dog-cat",
        "dropped",
        ",",
        "gonna",
        "go",
        ".",
    ]


def test_every_dropped_sentence_is_counted_by_reason_and_no_pair_spans_a_gap(prepare, tmp_path):
    a, b, c, d, e, f, g = made_up.sentences(7)
    longest, too_long = ("The " + "dog " * (count - 2) + "ran." for count in (128, 129))
    write_documents(tmp_path / "one.jsonl", [f"{a} {b} {too_long} {c}\n\u200b\n{longest}", None])
    write_documents(tmp_path / "two.jsonl", [f"{d} {a.upper()} {e} {f}", b, g])
    prepare(tmp_path / "one.jsonl", tmp_path / "two.jsonl")
    corpus = Corpus.open(tmp_path / "out")
    counts = corpus.manifest["counts"]
    assert counts["documents"] == {"read": 5, "kept": 3, "nothing_kept": 2, "held_out": 0}
    fates = {"read": 12, "kept": 8, "duplicate": 2, "too_long": 1, "empty": 1, "without_capitals": 1, "in_no_pair": 4}
    assert counts["sentences"] == fates
    assert corpus.shards[0].documents.tolist() == [0, 0, 0, 0, 2, 2, 2, 4]
    assert corpus.shards[0].train.tolist() == [0, 5]


@pytest.mark.parametrize(
    "texts", [DOCUMENTS + DOCUMENTS[::-1], ["\n".join(DOCUMENTS)]], ids=["documents", "one document"]
)
def test_no_validation_sentence_is_trained_on(prepare, tmp_path, small_blocks, texts):
    prepare(write_documents(tmp_path / "a.jsonl", texts))
    shards = Corpus.open(tmp_path / "out").shards
    train, validation = (
        [
            (s.documents[i], s.sentence(i)[0].tobytes())
            for s in shards
            for lead in getattr(s, split)
            for i in (lead, lead + 1)
        ]
        for split in ("train", "validation")
    )
    assert 2 * 64 <= len(validation) < len(train) / 10
    assert not {tokens for _, tokens in train} & {tokens for _, tokens in validation}
    assert len(texts) == 1 or not {document for document, _ in train} & {document for document, _ in validation}


def test_deduplication_is_exact_in_15_bytes_a_sentence():
    digests = np.random.default_rng(0).integers(1, 40, (20_000, 3), dtype=np.uint32)
    seen, oracle = SeenSentences(len(digests)), {}
    is_new = np.concatenate([seen.add(part) for part in np.array_split(digests, 3)])
    assert is_new.tolist() == [oracle.setdefault(tuple(row), i) == i for i, row in enumerate(digests.tolist())]
    assert seen._table.nbytes <= 16 * len(digests)


def test_the_bytes_do_not_depend_on_workers_or_array_jobs(prepare, text, tmp_path, small_blocks):
    prepare(text, out="one")
    prepare(text, "--workers", 3, out="three")
    for task in (2, 0, 1):
        assert not (tmp_path / "array" / "manifest.json").exists()
        prepare(text, "--task", f"{task}/3", out="array")
    assert len(read_json(tmp_path / "one" / "manifest.json")["shards"]) > 3
    assert contents(tmp_path / "one") == contents(tmp_path / "three") == contents(tmp_path / "array")


def test_after_repeated_kills_the_bytes_are_the_same_and_no_block_is_tagged_twice(
    prepare, bert, text, tmp_path, small_blocks
):
    prepare(text, out="calm")
    out = tmp_path / "killed"
    command = [sys.executable, "-c", SMALL_BLOCKS, "prepare", text, "--out", out, "--tokenizer", bert, "--workers", 2]
    made = {}
    for pattern, count in (("*parts/*.0", 3), ("*parts/*.1[0-9]", 1), ("shard-*", 1)):
        with started(*command) as process:
            wait_until(lambda pattern=pattern, count=count: len(list(out.glob(pattern))) >= count, process)
        for block in out.glob("*parts/[!.]*.[0-9]*"):
            assert made.setdefault(block, block.stat().st_mtime_ns) == block.stat().st_mtime_ns
    assert made
    run(*command)
    assert contents(out) == contents(tmp_path / "calm")


def test_a_full_disk_leaves_nothing_that_looks_complete(prepare, text, tmp_path, monkeypatch, small_blocks):
    write = Path.write_bytes

    def fill_up(path, data):
        if "shard-00001" in path.name:
            write(path, data[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        assert "No space left" in prepare(text, fails=True)
    assert not list((tmp_path / "out").glob("*shard-00001*"))
    with pytest.raises(UserError, match="unfinished"):
        Corpus.open(tmp_path / "out")
    prepare(text)
    prepare(text, out="calm")
    assert contents(tmp_path / "out") == contents(tmp_path / "calm")


def test_a_change_to_a_finished_corpus_is_refused_by_name(prepare, bert, text, tmp_path):
    prepare(text)
    before = contents(tmp_path / "out")
    prepare(text)
    assert "max_sentence_words was 128 and is now 9" in prepare(text, "--max_sentence_words", 9, fails=True)
    transformers.BertTokenizer.from_pretrained(bert, do_lower_case=False).save_pretrained(tmp_path / "cased")
    assert "tokenizer was" in prepare(text, "--tokenizer", tmp_path / "cased", fails=True)
    (text / "03.txt").write_text(DOCUMENTS[3].replace("dog", "cat"))
    assert "03.txt was" in prepare(text, fails=True)
    assert "holds other files" in prepare(text, out="text", fails=True)
    assert contents(tmp_path / "out") == before


def test_a_source_that_changes_before_the_end_is_not_mixed_in(prepare, text, tmp_path, small_blocks):
    prepare(text, "--task", "0/2")
    (text / "00.txt").write_text(DOCUMENTS[0].replace("dog", "cat"))
    prepare(text)
    prepare(text, out="fresh")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_one_file_may_have_its_own_encoding(prepare, text, tmp_path):
    (text / "latin.txt").write_bytes("The café opened.".encode("latin-1"))
    (text / "utf8.txt").write_text("The café opened.")
    assert "--encoding latin.txt=latin-1" in prepare(text, fails=True)
    prepare(text / "[lu][at][tf]*.txt", "--encoding", "latin.txt=latin-1")
    assert read_json(tmp_path / "out" / "manifest.json")["counts"]["sentences"]["duplicate"] == 1


def test_damaged_shards_are_refused_by_name_and_can_be_made_again(prepare, cli, text, tmp_path, bert):
    prepare(text)
    out, before = tmp_path / "out", contents(tmp_path / "out")
    shard = out / "shard-00000.safetensors"
    data = shard.read_bytes()
    for damaged, problem in ((data[:-1], "bytes instead of"), (data[:-1] + b"?", "wrong checksum")):
        shard.write_bytes(damaged)
        message = cli("pretrain", "--data", out, "--out", tmp_path / "run", fails=True)
        assert shard.name in message and problem in message
    prepare(text)
    assert contents(out) == before
    SetTokenizer.from_bert(bert, do_lower_case=False).save_pretrained(out / "tokenizer")
    assert "not the tokenizer that wrote" in cli("pretrain", "--data", out, "--out", tmp_path / "run", fails=True)
    (out / "manifest.json").write_text('{"format_version": 99}')
    assert "upgrade set-lm" in cli("inspect", out, fails=True)
    assert not (tmp_path / "run").exists()


def test_inspect_shows_statistics_samples_and_the_figure(prepare, cli, tmp_path):
    assert "lower-cased" in prepare(write_documents(tmp_path / "a.jsonl", ["he did n't go ."]))
    shown = cli("inspect", tmp_path / "out", "--figure", tmp_path / "figure.png")
    assert "he/PRP did/VBD n't/RB go/VB ./PERIOD" in shown and "5.0 words on average" in shown
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_nothing_to_prepare_is_an_error(prepare, tmp_path):
    assert "No files found" in prepare(tmp_path / "absent", fails=True)
    assert "No sentence is left" in prepare(write_documents(tmp_path / "a.jsonl", [""]), fails=True)


def test_hub_datasets_stream_through_errors_and_resume(prepare, bert, tmp_path):
    padding = [np.random.default_rng(i).bytes(20_000) for i in range(30)]
    files = {
        f"20231101.en/train-0000{i}-of-00002.parquet": parquet({"text": texts, "image": padding}, row_group_size=5)
        for i, texts in enumerate((DOCUMENTS[:30], DOCUMENTS[30:]))
    }
    files["README.md"] = b"---\nconfigs:\n- config_name: 20231101.en\n  data_files: 20231101.en/train-*\n---\n"
    books = {"data/train-00000-of-00001.parquet": parquet({"text": made_up.documents(70)[60:]})}
    repos = {"wikimedia/wikipedia": files, "lucadiliello/bookcorpusopen": books}
    command = [
        sys.executable,
        "-c",
        IMPATIENT_SET_LM,
        "prepare",
        "wikipedia",
        "books",
        "--tokenizer",
        bert,
        "--workers",
        1,
    ]
    with fake_hub(repos, tmp_path / "home") as hub:
        hub.fault = lambda path, offset: 500 if "train-00001" in path else None
        message = run(*command, "--out", tmp_path / "hub", env=hub.env, code=1)
        assert "file 2 of 2" in message.splitlines()[-1] and "Traceback" not in message
        faults = [500] * 8 + [429, "drop", None, "drop", 503] + [502] * 8
        hub.fault = lambda path, offset: faults.pop(0) if faults and "train-00001" in path else None
        run(*command, "--out", tmp_path / "hub", env=hub.env)
        assert not faults
    assert not list((tmp_path / "home").rglob("*.parquet"))
    prepare(write_documents(tmp_path / "a.jsonl", made_up.documents(70)))
    streamed, local = (Corpus.open(tmp_path / name) for name in ("hub", "out"))
    assert streamed.fingerprint == local.fingerprint


def test_a_source_file_sets_options_for_its_source(prepare, tmp_path):
    shutil.copy(write_documents(tmp_path / "a.jsonl", DOCUMENTS), tmp_path / "b.jsonl")
    (tmp_path / "few.yaml").write_text(f"source: {tmp_path / 'a.jsonl'}\nmax_documents: 2\n")
    assert "read up to max_documents 2" in prepare(tmp_path / "few.yaml", tmp_path / "b.jsonl")
    counts = read_json(tmp_path / "out" / "manifest.json")["counts_by_source"]
    assert [source["documents"]["read"] for source in counts] == [2, 60]


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [("a.yaml", "layout: Wrapped", "layout"), ("a.yaml", "max_words: 2M", "max_words"), ("A.YML", "7: x", "sets 7")],
)
def test_a_source_files_values_are_checked(prepare, text, tmp_path, name, setting, message):
    (tmp_path / name).write_text(f"source: {text}\n{setting}\n")
    error = prepare(tmp_path / name, fails=True)
    assert name in error and message in error


def test_an_archive_among_the_files_is_refused_before_any_work(prepare, text, tmp_path):
    (text / "z.zip").write_bytes(b"PK")
    assert "z.zip is not plain text" in prepare(text, fails=True)
    assert not (tmp_path / "out").exists()


@settings(max_examples=150)
@given(st.data())
def test_a_manifest_with_any_entry_lost_opens_or_is_refused(corpus, tmp_path, data):
    folder = shutil.copytree(corpus, tmp_path / "copy", ignore=shutil.ignore_patterns("tokenizer"), dirs_exist_ok=True)
    holder = manifest = read_json(corpus / "manifest.json")
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (isinstance(holder[key], dict | list) and holder[key] and data.draw(st.booleans())):
            break
        holder = holder[key]
    del holder[key]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    try:
        opened = Corpus.open(folder)
    except UserError as error:
        assert "manifest.json" in str(error)
    else:
        assert opened.fingerprint == Corpus.open(corpus).fingerprint and mean_sentence_words(opened.manifest) > 0


def test_a_source_that_is_mostly_dropped_is_named(cli, bert, tmp_path):
    (tmp_path / "a.txt").write_text(made_up.documents(1)[0])
    (tmp_path / "b.txt").write_text("dog " * 500)
    shown = cli("prepare", tmp_path / "a.txt", tmp_path / "b.txt", "--out", tmp_path / "out", "--tokenizer", bert)
    assert shown.count("were dropped") == 1 and f"100% of the words of {tmp_path / 'b.txt'} were dropped" in shown
