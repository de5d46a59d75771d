import json

import pytest

from set_lm.corpus.shards import Manifest
from set_lm.errors import UserError
from set_lm.export.export import _ExportRecord
from set_lm.storage.records import NewerFormat
from set_lm.training.checkpointing import Checkpoints, _StateRecord
from set_lm.training.run_folder import _RunRecord

RECORDS = [Manifest, _RunRecord, _StateRecord, _ExportRecord]


@pytest.mark.parametrize("record", RECORDS)
@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format_version": "1"}', '{"format_version": 1}'])
def test_a_damaged_record_is_named(tmp_path, record, text):
    (tmp_path / "record.json").write_text(text)
    with pytest.raises(UserError, match=r"record\.json.*damaged"):
        record.read(tmp_path / "record.json")


@pytest.mark.parametrize("record", RECORDS)
def test_a_later_format_asks_for_an_upgrade_whatever_its_entries(tmp_path, record):
    (tmp_path / "record.json").write_text(json.dumps({"format_version": record.FORMAT + 1}))
    with pytest.raises(NewerFormat, match="upgrade set-lm"):
        record.read(tmp_path / "record.json")


def test_a_checkpoint_of_a_later_format_is_not_taken_for_a_damaged_one(tmp_path):
    (folder := tmp_path / "checkpoints/step-000000001").mkdir(parents=True)
    (folder / "state.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="checkpoint format 99"):
        Checkpoints(tmp_path, keep=1).newest()
