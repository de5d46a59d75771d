"""The model card: the README.md of an export."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from set_lm.checkpoints.finding import FINAL, GRAPH
from set_lm.checkpoints.loading import load_config
from set_lm.finetuning.overlaps import stored_overlaps
from set_lm.model.config import SetConfig
from set_lm.scoring.remarks import (
    BASELINE_TITLES,
    MAJORITY,
    earlier_training_warnings,
    loss_warnings,
    shown_interval,
    shown_with_unit,
    stored_baselines,
)
from set_lm.storage.files import read_record
from set_lm.tasks.task import Usage
from set_lm.text.annotators import ENGLISH_TAGGERS
from set_lm.text.given_annotator import GIVEN
from set_lm.text.shape_annotator import SHAPE
from set_lm.text.tokenizer import SetTokenizer
from set_lm.training.run_folder import METRICS

from .int8_report import int8_remarks, int8_table

_APACHE_MODELS = ("google-bert/bert-", "sentence-transformers/all-MiniLM-L6-v2")  # as their authors state
_UNCHECKED = (
    "These scores come from set-lm 0.1.0, which missed near copies of scored texts in the training set. "
    "Running the fine-tuning command again checks for them without training."
)
_FROM_FOLDS = (
    "The validation scores come from the same recipe with the scored rows held out. This model was then trained on "
    "all rows."
)
_PIPELINE_USAGE = """from transformers import pipeline

pipe = pipeline("{usage.pipeline}", model={name}, trust_remote_code=True{usage.pipeline_options})
print(pipe({example}))"""
_ONNX_USAGE = """import onnxruntime
from transformers import AutoTokenizer
from transformers.utils import cached_file

tokenizer = AutoTokenizer.from_pretrained({name}, trust_remote_code=True)
session = onnxruntime.InferenceSession(cached_file({name}, "{graph}"))
{inputs}
(logits,) = session.run(None, dict(inputs))
print(logits.argmax(-1))"""
_PREDICATE_INPUTS = """inputs = tokenizer({}, return_tensors="{}")
inputs["token_type_ids"][0, [word == 1 for word in inputs.word_ids()]] = 1  # the predicate"""
_PREDICATE_USAGE = """from transformers import AutoModelForTokenClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained({name}, trust_remote_code=True)
model = AutoModelForTokenClassification.from_pretrained({name}, trust_remote_code=True)
{inputs}
print([model.config.id2label[label] for label in model(**inputs).logits[0].argmax(-1).tolist()])"""


class Score(NamedTuple):
    split: str
    metric: str
    value: float
    interval: list[float]  # empty if none was measured
    baselines: dict[str, float]


class Scores(NamedTuple):
    rows: list[Score]
    warnings: list[str]  # such as that scored texts also occur in the training set


def measured_scores(folder: Path) -> Scores:
    """The scores of the model in `folder`. Only a run's final model has any."""
    if folder.name != FINAL or not (folder.parent / METRICS).exists():
        return Scores([], [])
    metrics = read_record(folder.parent / METRICS)
    own = next((run for run in metrics.get("runs", ()) if run["folder"] == metrics["best_run"]), metrics)
    baselines, intervals = stored_baselines(metrics), metrics.get("best_run_intervals", {})
    rows = [
        Score(
            split,
            metric,
            score,
            intervals.get(split, {}).get(metric, []),
            {name: scores[split][metric] for name, scores in baselines.items()},
        )
        for split in own
        if split.startswith(("validation", "test"))
        for metric, score in own[split].items()
    ]
    is_unchecked = "notes" in metrics and "overlaps" not in metrics  # only fine-tuning writes notes
    losses = loss_warnings(metrics["metric"], own, baselines) if baselines else []
    origins = [_FROM_FOLDS] * bool(metrics.get("folds")) + earlier_training_warnings(load_config(str(folder)).history)
    return Scores(rows, stored_overlaps(metrics) + [_UNCHECKED] * is_unchecked + origins + losses)


def _tagger(config: SetConfig, tokenizer: Any) -> str | None:
    """Where the model's grammar comes from, if it has any."""
    return getattr(tokenizer, "tagger", None) if config.uses_grammar else None


def _language(config: SetConfig, tokenizer: Any) -> str | None:
    """The code of the model's language. Only a tagger shows it, since spaCy names its pipelines by their language."""
    if (tagger := _tagger(config, tokenizer)) in ENGLISH_TAGGERS:
        return "en"
    named = re.match(r"([a-z]{2,3})_", tokenizer.spacy_model or "") if tagger else None
    return named[1] if named and named[1] != "xx" else None


def _example_code(config: SetConfig, usage: Usage, form: str, name: str, tokenizer: Any) -> str:
    texts = [usage.example.format(mask=tokenizer.mask_token), "It was open."]
    texts = texts[: 2 if config.takes_pairs else 1]
    # Each text as code. With given tags, the example can only show the form of the call, with any of the model's tags.
    code = list(map(json.dumps, texts))
    predicates_text = '"She opened it"'
    if _tagger(config, tokenizer) == GIVEN:
        owner = "tokenizer" if form == "onnx" or config.marks_predicate else "pipe.tokenizer"
        tags = [*tokenizer.tag_set.ids] * 4

        def tagged(words: list[str]) -> str:
            return f"{owner}.tagged({json.dumps(words)}, {json.dumps(tags[: len(words)])})"

        code = [tagged(text.removesuffix(".").split()) for text in texts]
        predicates_text = tagged(["She", "opened", "it"])
    if form == "onnx":
        arguments = ", ".join(code)
        plain = f'inputs = tokenizer({arguments}, return_tensors="np")'
        inputs = _PREDICATE_INPUTS.format(predicates_text, "np") if config.marks_predicate else plain
        return _ONNX_USAGE.format(name=json.dumps(name), graph=GRAPH, inputs=inputs)
    if config.marks_predicate:
        return _PREDICATE_USAGE.format(name=json.dumps(name), inputs=_PREDICATE_INPUTS.format(predicates_text, "pt"))
    example = f'{{"text": {code[0]}, "text_pair": {code[1]}}}' if config.takes_pairs else code[0]
    return _PIPELINE_USAGE.format(usage=usage, name=json.dumps(name), example=example)


def _summary(config: SetConfig, usage: Usage, tokenizer: Any) -> str:
    origin = "you supply" if _tagger(config, tokenizer) == GIVEN else "its tokenizer supplies"
    names = {"pos": "shape" if _tagger(config, tokenizer) == SHAPE else "part-of-speech tag", "dep": "dependency label"}
    grammar = " and ".join(name for key, name in names.items() if key in (config.grammar, config.grammar_table))
    return (
        f"# {'A grammar-aware' if grammar else 'An'} encoder for {usage.purpose}\n\n"
        f"This is a {config.num_hidden_layers}-layer BERT encoder of width {config.hidden_size}, trained with set-lm."
        + (f" Besides the text, it reads each word's {grammar}, which {origin}." if grammar else "")
    )


def _requirements(tokenizer: Any, form: str) -> str:
    packages = ["transformers", "onnxruntime" if form == "onnx" else "torch"]
    downloads = []
    if isinstance(tokenizer, SetTokenizer):
        packages += ["numba", "nltk"]
        if tokenizer.spacy_model:
            packages.append("spacy")
            downloads.append(
                f"python -m spacy download {shlex.quote(tokenizer.spacy_model.replace('==', '-'))}"
                + " --direct" * ("==" in tokenizer.spacy_model)
            )
    commands = "\n".join([f"pip install {' '.join(packages)}", *downloads])
    return f"You do not need set-lm to use this model. Install only these:\n\n```bash\n{commands}\n```"


def _score_table(scores: Scores) -> str:
    if not scores.rows:
        return "None were measured for this checkpoint."
    baselines = [name for name in BASELINE_TITLES if name in scores.rows[0].baselines] or [MAJORITY]
    has_intervals = any(row.interval for row in scores.rows)
    header = [
        "split",
        "metric",
        "score",
        *["95% interval"] * has_intervals,
        *map(BASELINE_TITLES.__getitem__, baselines),
    ]
    rows = []
    for row in scores.rows:
        theirs = (shown_with_unit(row.baselines[name], row.metric) if row.baselines else "" for name in baselines)
        own = [shown_with_unit(row.value, row.metric), *[shown_interval(row.interval, row.metric)] * has_intervals]
        rows.append([row.split, row.metric, *own, *theirs])
    return _table(header, rows)


def _table(header: list[str], rows: list[list[str]]) -> str:
    first, *others = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, "|---" * len(header) + "|", *others])


def _int8_section(report: dict[str, Any]) -> str:
    summary = "The scores above are the float model's. This graph is rounded to 8 bits, and needs onnxruntime on a CPU."
    return "\n\n".join(["## Rounding to int8", summary, _table(*int8_table(report)), *int8_remarks(report)])


def scores_section(scores: Scores) -> str:
    return "\n\n".join(["## Scores", _score_table(scores), *(f"**{warning}**" for warning in scores.warnings)])


def _limits(config: SetConfig, tokenizer: Any, form: str) -> Iterator[str]:
    length = min(tokenizer.model_max_length, config.max_position_embeddings)
    if (language := _language(config, tokenizer)) == "en":
        yield f"The model is for English text of up to {length} tokens."
    else:
        named = f"the language `{language}`" if language else "the language of its training data"
        yield f"The model is for text of up to {length} tokens, in {named}."
    if _tagger(config, tokenizer) == GIVEN:
        yield (
            f"It cannot read plain text. Give each word one of the {len(tokenizer.tag_set.ids):,} tags in "
            "`tokenizer.tag_ids`; any other counts as no tag. The tags in the example only show the form of the call."
        )
    elif config.uses_grammar:
        yield "Use it only with its own tokenizer, which tags the text. Taggers make more mistakes on informal text."
    if config.uses_grammar:
        yield "These scores alone do not show that grammar helps. That would take a baseline and several seeds."
    if config.uses_grammar and form == "bert":
        yield "The tags are passed in `token_type_ids`. With plain BERT's token types, the answers are wrong."
    if form == "bert" and config.pooling == "mean":
        yield "Its last layer only takes the mean over the tokens. Do not fine-tune it, or use its tokens' vectors."
    if config.marks_predicate:
        yield "It labels the roles of one predicate, whose pieces must have token type 1. A pipeline cannot set that."
    yield "It carries the biases of its training data, whose terms may also apply to it."


def _terms(tokenizer: Any, start: str) -> Iterator[str]:
    """Where each third-party part of the export comes from, and its licence. `start` is how training began."""
    yield "The code in this folder, if any, is part of set-lm, under the Apache License 2.0."
    source = start.removeprefix("the embeddings of ")
    if _is_hub_name(source):
        weights = "weights" if source == start else "embeddings"
        parts = f"The vocabulary, except for any pieces that were made for this model, and the starting {weights}"
        is_apache = source.startswith(_APACHE_MODELS)
        yield f"{parts} come from {source}, " + ("under the Apache License 2.0." if is_apache else "whose terms apply.")
    else:
        yield (
            "The vocabulary, and any starting weights, come from a checkpoint that this card cannot name, whose terms "
            "apply. Google's BERT checkpoints are under the Apache License 2.0."
        )
    if isinstance(tokenizer, SetTokenizer):
        yield "The tokenizer holds the parameters of NLTK's `averaged_perceptron_tagger_eng`, under the MIT License."
        yield "It also holds those of NLTK's sentence splitter, `punkt_tab`, for which NLTK states no licence."
        if name := tokenizer.spacy_model:
            terms = "is under the MIT License" if name.partition("==")[0] == "en_core_web_sm" else "has its own terms"
            yield f"spaCy's `{name}` is not included. It is installed separately, and {terms}."


def _is_hub_name(name: str) -> bool:
    return name.count("/") == 1 and " " not in name


def model_card(
    config: SetConfig,
    tokenizer: Any,
    usage: Usage,
    form: str,
    name: str,
    scores: Scores,
    int8: dict[str, Any] | None = None,
) -> str:
    """The README.md of an export in the format `form`, whose example loads the model by `name`."""
    history = config.history or []
    start = history[0]["start"] if history else ""
    metadata: dict[str, Any] = {"language": language} if (language := _language(config, tokenizer)) else {}
    metadata |= {"library_name": "transformers", "pipeline_tag": usage.pipeline}
    metadata["tags"] = ["set-lm", "onnx"] if form == "onnx" else ["set-lm"]
    if _is_hub_name(start):
        metadata["base_model"] = start
    sections = [
        f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---",
        _summary(config, usage, tokenizer),
        f"## Use\n\n{_requirements(tokenizer, form)}",
        f"```python\n{_example_code(config, usage, form, name, tokenizer)}\n```",
        scores_section(scores),
        *([_int8_section(int8)] if int8 else []),
        f"## Data and recipe\n\n```yaml\n{yaml.safe_dump(history, sort_keys=False, default_flow_style=None)}```",
        "## Limits\n\n- " + "\n- ".join(_limits(config, tokenizer, form)),
        "## Terms\n\n- " + "\n- ".join(_terms(tokenizer, start)),
    ]
    return "\n\n".join(sections) + "\n"
