"""What we rely on in the Hub's clients, against a loopback stand-in. They read its address when they are imported."""

import gzip
import sys

import pytest

from tests.fake_hub import SHORT_PAUSES, fake_hub, parquet
from tests.helpers import run

SCRIPT = f"""{SHORT_PAUSES}
from set_lm.errors import UserError
from set_lm.hub import open_dataset, stream_rows
from set_lm.checkpoints.finding import model_folder
try:
    if sys.argv[1] == "model":
        print("files:", *sorted(file.name for file in model_folder("some/model").iterdir()))
    else:
        import datasets
        datasets.config.USE_PARQUET_EXPORT = False
        datasets.config.STREAMING_READ_MAX_RETRIES = 1
        print("rows:", *(row["text"] for row in stream_rows(open_dataset("some/text", None, "train")[0], "some/text")))
except UserError as error:
    sys.exit(f"error: {{error}}")
"""
TABLE, LINES = parquet({"text": ["a", "b"]}), gzip.compress(b'{"text": "a"}\n')
WEIGHTS = ["model.safetensors.index.json", "model-1-of-2.safetensors", "model-2-of-2.safetensors"]
MODEL = {name: name.encode() for name in ["config.json", "tokenizer.json", "tagger.json", *WEIGHTS]}
MODEL["config.json"] = b'{"model_type": "bert"}'
WHOLE = f"files: {' '.join(sorted(MODEL))}\n"


def ask(hub, what, offline=False, **options):
    return run(sys.executable, "-c", SCRIPT, what, env=hub.env | {"HF_HUB_OFFLINE": str(int(offline))}, **options)


def test_a_folder_with_the_datasets_name_is_not_read_instead(tmp_path):
    (tmp_path / "some/text").mkdir(parents=True)
    (tmp_path / "some/text/train.txt").write_text("local")
    with fake_hub({"some/text": {"train.parquet": TABLE}}, tmp_path / "home") as hub:
        assert "rows: a b\n" in ask(hub, "dataset", cwd=tmp_path)


def test_a_download_that_is_cut_short_is_not_taken_for_damage(tmp_path):
    with fake_hub({"some/text": {"train-0.parquet": TABLE, "train-1.parquet": TABLE}}, tmp_path / "home") as hub:
        faults = ["drop"] * 15
        hub.fault = lambda path, offset: faults.pop() if faults and path == "train-1.parquet" else None
        output = ask(hub, "dataset")
    assert "failed after row 2" in output and "rows: a b a b\n" in output


@pytest.mark.parametrize(
    ("suffix", "whole", "damaged"),
    [
        ("parquet", TABLE, TABLE[:-20]),
        ("parquet", TABLE, TABLE[:4] + b"\xff" * 20 + TABLE[24:]),
        ("jsonl.gz", LINES, LINES[:-10]),
    ],
    ids=["footer", "page", "gzip"],
)
def test_a_damaged_file_is_reported_at_once(tmp_path, suffix, whole, damaged):
    with fake_hub({"some/text": {f"train-0.{suffix}": whole, f"train-1.{suffix}": damaged}}, tmp_path / "home") as hub:
        output = ask(hub, "dataset", code=1)
    assert "seems damaged" in output and "trying again" not in output and "the same command" not in output


@pytest.mark.parametrize("what", ["model", "dataset"])
def test_a_refusal_says_how_to_sign_in(tmp_path, what):
    with fake_hub({"some/model": MODEL, "some/text": {"train.parquet": TABLE}}, tmp_path / "home") as hub:
        hub.fault = lambda path, offset: 403
        output = ask(hub, what, code=1)
    assert "hf auth login" in output.splitlines()[-1] and "trying again" not in output


@pytest.mark.parametrize("missing", ["model-2-of-2.safetensors", "tagger.json"])
def test_a_partly_downloaded_model_is_completed_and_then_needs_no_network(tmp_path, missing):
    with fake_hub({"some/model": MODEL}, tmp_path / "home") as hub:
        ask(hub, "model")
        next((tmp_path / "home").rglob(f"snapshots/*/{missing}")).unlink()
        assert "is incomplete" in ask(hub, "model", offline=True, code=1)
        assert WHOLE in ask(hub, "model")
        hub.refusal = lambda method, path: 403
        assert ask(hub, "model") == WHOLE


def test_a_busy_server_is_waited_for_to_give_a_model(tmp_path):
    with fake_hub({"some/model": MODEL}, tmp_path / "home") as hub:
        refusals, faults = [503], [502]
        hub.refusal = lambda method, path: refusals.pop() if refusals else None
        hub.fault = lambda path, offset: faults.pop() if faults else None
        assert WHOLE in ask(hub, "model")


def test_a_timeout_that_means_never_still_connects(tmp_path):
    with fake_hub({"some/model": MODEL}, tmp_path / "home") as hub:
        hub.env["HF_HUB_ETAG_TIMEOUT"] = str(10**9)
        assert WHOLE in ask(hub, "model")


def test_an_architecture_that_we_cannot_run_is_refused_before_its_weights_are_downloaded(tmp_path):
    with fake_hub({"some/model": MODEL | {"config.json": b'{"model_type": "mpnet"}'}}, tmp_path / "home") as hub:
        assert "mpnet checkpoint is neither" in ask(hub, "model", code=1)
    downloaded = {path for path, *_ in hub.downloads}
    assert "config.json" in downloaded and not downloaded & {*WEIGHTS}
