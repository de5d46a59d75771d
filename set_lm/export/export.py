"""`set-lm export`."""

import shutil
from functools import partial
from inspect import getfile
from pathlib import Path
from typing import Any

from transformers.dynamic_module_utils import get_relative_import_files

from set_lm.checkpoints.finding import FINAL, model_folder
from set_lm.checkpoints.loading import head_class, load_config, load_trained, model_fingerprint
from set_lm.checkpoints.saving import save_tokenizer, write_weights
from set_lm.checkpoints.tokenizers import load_set_tokenizer, load_tokenizer
from set_lm.data.splits import texts_of
from set_lm.errors import UserError, damage_reported
from set_lm.model import heads
from set_lm.model.config import SetConfig
from set_lm.progress import say
from set_lm.storage.files import atomic, checksum, digest_of, make_folder, write_bytes
from set_lm.storage.records import Record
from set_lm.tasks.registry import saved_head, task_class
from set_lm.text.pipeline_annotator import PIPELINE_PREFIX, PipelineAnnotator
from set_lm.text.tokenizer import SetTokenizer
from set_lm.training.run_folder import IDENTITY, METRICS

from .card import Scores, measured_scores, model_card, scores_section
from .config import ExportConfig
from .fold import fold, folded_output
from .int8 import Int8Export
from .onnx_graph import require_onnx, write_graph
from .staleness import change_since_export
from .upload import prepare_repository, upload

RECORD = "export.json"


class _ExportRecord(Record):
    FORMAT, KIND = 1, "export"

    format: str
    weights: str  # the fingerprint of the model that was exported
    files: dict[str, str]  # the checksum of each, by name
    card: str  # the checksum of README.md, which the user may edit
    int8: dict[str, Any] | None = None  # the figures of its check against the float model


def export(config: ExportConfig) -> str | None:
    """Write the export unless it is already there, and upload it if asked. Returns the address of the upload."""
    shape, out = load_config(config.model), Path(config.out).expanduser()
    task = task_class(shape, config.model)
    folded = folded_output(shape) if config.format == "bert" else None
    if config.format == "onnx":
        require_onnx()
    identity: dict[str, Any] = {"format": config.format, "weights": model_fingerprint(config.model)}
    int8 = Int8Export.of(config) if config.int8 and (config.data or not (out / RECORD).exists()) else None
    if config.int8:
        identity |= {
            "format": "onnx int8",
            "texts": digest_of(texts_of(int8.checked)) if int8 and config.data else None,
        }
    # A span labeller without tags still needs our tokenizer, which splits a text into words for `predict`.
    if shape.uses_grammar or (task.needs_words and (config.format == "set" or config.int8)):
        tokenizer = load_set_tokenizer(config.model, folds=folded)
    else:
        tokenizer = load_tokenizer(config.model, with_tags=False)
        if shape.marks_predicate and "token_type_ids" not in tokenizer.model_input_names:
            names = [*tokenizer.model_input_names, "token_type_ids"]  # they mark the predicate
            tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = names
    if getattr(tokenizer, "tagger", "").startswith(f"{PIPELINE_PREFIX}/"):
        # Others lack the folder, and its path is private. So the export names the pipeline as an installed package.
        tagger = PIPELINE_PREFIX + str(tokenizer.spacy_model).partition("==")[0]
        with damage_reported(
            f"The tagger of {config.model} is a folder, and an export needs it as a package (see `spacy package`)"
        ):
            PipelineAnnotator.installed_model(tagger)
        tokenizer = load_set_tokenizer(config.model, folds=folded, tagger=tagger)
    model = load_trained(head_class(saved_head(shape, config.model)), config.model)
    model = fold(model) if config.format == "bert" else model
    is_written = _is_written(out, identity)
    if is_written and (change := change_since_export(out, model, tokenizer)):
        raise UserError(
            f"{out} holds something other than this export: {config.model} has changed since, as {change}. "
            "Choose a new folder for --out, or delete it."
        )
    repository = prepare_repository(config.push, config.public) if config.push else None

    source = model_folder(config.model)
    if source.name == FINAL and (source.parent / IDENTITY).exists() and not (source.parent / METRICS).exists():
        say(
            f"The run in {source.parent} is unfinished. This exports the model that it saved earlier, which has no "
            "scores and may yet be replaced. Run its command again to finish it, and then export again."
        )
    scores = measured_scores(source)
    for warning in scores.warnings:
        say(warning)
    card = partial(model_card, shape, tokenizer, task.usage, config.format, repository or out.resolve().name, scores)
    if not is_written:
        target = out.resolve()  # a link to an empty folder stays a link
        make_folder(target.parent)
        say(f"Exporting {config.model} to {out}")
        with atomic(target) as folder:
            report = _write(folder, model, tokenizer, config.format, int8)
            files = {path.name: checksum(path) for path in sorted(folder.iterdir())}
            (folder / "README.md").write_text(card(report), encoding="utf-8")
            contents = {"files": files, "card": checksum(folder / "README.md")} | ({"int8": report} if report else {})
            _ExportRecord.write(folder / RECORD, identity | contents)
    _renew_card(out, card(int8_report_of(out)), scores, is_for_upload=repository is not None)
    if repository is None:
        return None
    say(f"Uploading to {repository}")
    return upload(out, [*_ExportRecord.read(out / RECORD)["files"], "README.md", RECORD], repository)


def int8_report_of(out: Path) -> dict[str, Any] | None:
    return _ExportRecord.read(out / RECORD).get("int8")


def _renew_card(out: Path, card: str, scores: Scores, is_for_upload: bool) -> None:
    """Write the card again if the scores have changed, or if its example must name a repository. Edits are kept."""
    record, path = _ExportRecord.read(out / RECORD), out / "README.md"
    section = scores_section(scores)
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    is_outdated = bool(scores.rows) and f"{section}\n\n## " not in text
    if path.exists() and checksum(path) != record["card"]:
        if scores.rows and section not in text:
            say(f"{path} was edited, so it is left as it is. Check it against the current scores:\n\n{section}")
    elif is_outdated or is_for_upload:
        write_bytes(path, card.encode())
        _ExportRecord.write(out / RECORD, record | {"card": checksum(path)})
        if is_outdated:
            say(f"Updated the scores in {path}")


def _is_written(out: Path, identity: dict[str, Any]) -> bool:
    """Whether `out` holds this very export. A folder that holds anything else is refused."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        if out.resolve() == Path.cwd():
            raise UserError("An export takes the place of its folder, so --out cannot be the current one.")
        return False
    record = _ExportRecord.read(out / RECORD) if (out / RECORD).is_file() else {}
    if not identity.items() <= record.items():
        raise UserError(f"{out} holds something other than this export. Choose a new folder for --out.")
    for name, expected in record["files"].items():
        if not (out / name).is_file() or checksum(out / name) != expected:
            raise UserError(f"{out / name} has changed since the export. Choose a new folder for --out.")
    return True


def _copy_code(definition: Any, folder: Path) -> None:
    """Copy the file that defines a class or module, and the files that it imports, as transformers' remote code."""
    entry = getfile(definition)
    for source in map(Path, (entry, *get_relative_import_files(entry))):
        shutil.copyfile(source, folder / source.name)


def _write(folder: Path, model: Any, tokenizer: Any, form: str, int8: Int8Export | None) -> dict[str, Any] | None:
    """Returns the figures of an int8 export's check."""
    has_tagger, report = isinstance(tokenizer, SetTokenizer), None
    if form == "onnx":
        folder.mkdir()
        model.config.auto_map = {"AutoConfig": "config.SetConfig"}
        model.config.save_pretrained(folder)
        _copy_code(SetConfig, folder)
        if int8:
            report = int8.write(folder, tokenizer)
        else:
            write_graph(model, tokenizer, folder)
    elif form == "bert":
        write_weights(folder, model)
    else:
        classes = {f"AutoModel{head}": f"heads.Set{head}" for head in heads.HEADS}
        model.config.auto_map = {"AutoConfig": "config.SetConfig", "AutoModel": "encoder.SetModel", **classes}
        write_weights(folder, model)
        _copy_code(heads, folder)
    if has_tagger:
        _copy_code(SetTokenizer, folder)
    save_tokenizer(
        tokenizer, folder, auto_map={"AutoTokenizer": ["tokenizer.SetTokenizer", None]} if has_tagger else None
    )
    return report
