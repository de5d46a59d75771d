"""Reporting a wrong path or column before the job's libraries are imported, which takes seconds.

Each check calls the code that the job itself would fail in, so the message is the job's. Whatever needs the network or
the model is left to the job.
"""

from pathlib import Path
from typing import Any

from set_lm.checkpoints.finding import graph_file, local_model_folder, model_folder
from set_lm.errors import require_file, require_folder
from set_lm.hub import HUB_PREFIX


def check_early(command: str, config: Any) -> None:
    if command == "pretrain":
        from set_lm.corpus.shards import read_manifest

        read_manifest(Path(config.data).expanduser())
    if not isinstance(model := getattr(config, "model", None), str):
        return
    is_list = command.startswith("compare") and "," in model
    if not is_list and not graph_file(model) and local_model_folder(model):
        model_folder(model)
    if command.endswith(("classify", "bio")):
        _check_labelled_files(config)
    if (
        command in ("finetune classify", "compare classify")
        and not is_list
        and not Path(config.out).expanduser().exists()
    ):
        _check_training_columns(config)
    if command.endswith("glue") and config.data:
        require_folder(config.data)
    if command == "predict" and config.file not in (None, "-"):
        require_file(config.file)


def _check_labelled_files(config: Any) -> None:
    from set_lm.data.split_sources import require_local_data

    if not config.data.startswith(HUB_PREFIX):
        require_local_data(config.data)
    for name in filter(None, (getattr(config, option, None) for option in ("dev", "test", "unlabelled"))):
        require_file(name)


def _check_training_columns(config: Any) -> None:
    """Only the header is read, unless it lacks a column. The labels may then be in several, so the reader decides."""
    from set_lm.data.labelled_file import has_usual_header, read_labelled_file
    from set_lm.data.read_options import ReadOptions
    from set_lm.text.saved_files import read_settings

    path = Path(config.data).expanduser()
    options = ReadOptions(config.encoding, config.text_column, config.label_column, config.pair_column)
    if not path.is_file() or has_usual_header(path, options):
        return
    saved = read_settings(model_folder(config.model, with_weights=False) / "tokenizer_config.json")
    may_have_tags = "given" in (config.tagger, saved.get("tagger")) or getattr(config, "variants", None)
    if not may_have_tags:  # a file with given tags has other columns
        read_labelled_file(path, options, config.verbatim, None if config.kind == "auto" else config.kind)
