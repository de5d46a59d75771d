"""`set-lm evaluate blimp`: how often a model prefers the grammatical sentence of a minimal pair."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from set_lm.checkpoints.loading import file_fingerprints, lacks_mlm_head, load_model, model_fingerprint
from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.data.columns import Column
from set_lm.data.folders import is_bookkeeping
from set_lm.data.reading import Reading, excerpt
from set_lm.data.tables import TABLE_SUFFIXES, read_table
from set_lm.data.textfile import format_suffix
from set_lm.errors import UserError
from set_lm.hub import download_dataset
from set_lm.model.heads import SetForMaskedLM
from set_lm.progress import Meter, say
from set_lm.storage.files import digest_of, read_record, write_json
from set_lm.text.given_annotator import GIVEN
from set_lm.training.config import TrainConfig
from set_lm.training.run_folder import METRICS, MODEL_FILES, claimed
from set_lm.training.runtime import Runtime

from .config import BlimpConfig
from .likelihood import encode_words, pseudo_log_likelihoods

HUB_DATASET = "nyu-mll/blimp"
_COLUMNS = [
    *(Column("its BLiMP name", (name,)) for name in ("sentence_good", "sentence_bad")),
    *(Column("its BLiMP name", (name,), required=False) for name in ("UID", "linguistics_term")),
]
_PAPERS_NAMES = {"s-selection": "argument_structure"}  # the BLiMP paper reports these two as one phenomenon
_PAIRS_AT_ONCE = 250


@dataclass(frozen=True)
class Pair:
    good: str
    bad: str
    paradigm: str
    phenomenon: str
    origin: str  # the file and line, for an error message


def evaluate_blimp(config: BlimpConfig) -> dict[str, Any]:
    runtime = Runtime(TrainConfig(precision=config.precision), trains=False)
    pairs = runtime.on_main(lambda: read_pairs(config.data, config.pairs))
    score = partial(_score, config.model, pairs, runtime)
    if config.out is None:
        return score()
    out, weights = Path(config.out).expanduser(), runtime.on_main(lambda: model_fingerprint(config.model))
    examples = digest_of([[pair.good, pair.bad, pair.paradigm, pair.phenomenon] for pair in pairs])
    identity: dict[str, Any] = {
        "model": f"the weights {weights}",
        "data": f"the pairs {examples}",
        "precision": runtime.precision,
    }
    identity[MODEL_FILES] = runtime.on_main(lambda: file_fingerprints(config.model))
    with claimed(out, identity, config, runtime):
        if not runtime.on_main((out / METRICS).exists):
            metrics = score()
            runtime.on_main(lambda: write_json(out / METRICS, metrics))
        return runtime.on_main(lambda: read_record(out / METRICS))


def read_pairs(data: str | None, pairs_per_file: int | None) -> list[Pair]:
    path = download_dataset(HUB_DATASET, "*.parquet") if data is None else Path(data).expanduser()
    if not path.exists():
        raise UserError(f"There is no file or folder {data}.")
    found = (file for file in path.rglob("[!.]*") if format_suffix(file) in TABLE_SUFFIXES and not is_bookkeeping(file))
    files, pairs = sorted(found) if path.is_dir() else [path], []
    for file in files:
        reading = Reading(file.name)
        rows = read_table(file, _COLUMNS, reading=reading, advice="Save it as UTF-8.")
        for number, cells in islice(rows, pairs_per_file):
            good, bad, paradigm, phenomenon = (str(cell or "").strip() for cell in cells)
            if not (good and bad):
                raise UserError(f"{file}, line {number}, lacks one of its two sentences.")
            paradigm = paradigm or file.name.partition(".")[0]
            phenomenon = _PAPERS_NAMES.get(phenomenon, phenomenon) or paradigm
            pairs.append(Pair(good, bad, paradigm, phenomenon, f"{file}, line {number}"))
        for note in reading.notes:
            say(note)
    if not pairs:
        raise UserError(f"{path} holds no pairs. They are rows of sentence_good and sentence_bad, as in BLiMP's files.")
    say(f"Read {len(pairs):,} pairs from the columns 'sentence_good' and 'sentence_bad' of {len(files):,} files")
    say(f"The first pair: {excerpt(pairs[0].good)} is good, and {excerpt(pairs[0].bad)} is bad")
    return pairs


def _score(name: str, pairs: list[Pair], runtime: Runtime) -> dict[str, Any]:
    runtime.say(f"Scoring {len(pairs):,} pairs on {runtime}")
    model, new_weights = load_model(SetForMaskedLM, name)
    if lacks_mlm_head(model, new_weights):
        raise UserError(f"{name} has no masked-language-model head. Name a pretrained model, not a fine-tuned one.")
    # Even a model without tags gets our tokenizer, so that the same words are masked for every model.
    options: dict[str, Any] = {} if model.config.uses_grammar else {"tagger": "nltk"}
    tokenizer = load_set_tokenizer(name, **options)
    if tokenizer.tagger == GIVEN:
        raise UserError(f"{name} reads tags that come with the data, and BLiMP's sentences have none.")
    model.to(runtime.device)
    is_right: list[bool] = []
    with Meter("Scoring", len(pairs), shown=runtime.is_main) as meter:
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            chunk = pairs[start : start + _PAIRS_AT_ONCE]
            texts = encode_words(tokenizer, [text for pair in chunk for text in (pair.good, pair.bad)])
            if texts.lengths.max() > (limit := model.config.max_position_embeddings):
                raise UserError(
                    f"{chunk[texts.lengths.argmax() // 2].origin}, has more than the model's {limit} tokens."
                )
            scores = pseudo_log_likelihoods(model, texts, tokenizer.mask_token_id, runtime)
            is_right += (scores[::2] > scores[1::2]).tolist()
            meter.update(len(is_right))
    groups = {
        kind: _accuracies([getattr(pair, kind) for pair in pairs], is_right) for kind in ("phenomenon", "paradigm")
    }
    overall = {"accuracy": float(np.mean(is_right)), "pairs": len(pairs)}
    return {"test": overall, "phenomena": groups["phenomenon"], "paradigms": groups["paradigm"]}


def _accuracies(names: list[str], is_right: list[bool]) -> dict[str, dict[str, float]]:
    outcomes = defaultdict(list)
    for name, outcome in zip(names, is_right, strict=True):
        outcomes[name].append(outcome)
    return {name: {"accuracy": float(np.mean(group)), "pairs": len(group)} for name, group in sorted(outcomes.items())}
