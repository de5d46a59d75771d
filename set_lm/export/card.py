"""The model card."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from set_lm.checkpoints.finding import FINAL
from set_lm.finetuning.overlaps import stored_overlaps
from set_lm.model.config import SetConfig
from set_lm.storage.files import read_record
from set_lm.training.run_folder import METRICS

from .onnx_graph import GRAPH

_PIPELINES = {"ForSequenceClassification": "text-classification", "ForTokenClassification": "token-classification"}
_PIPELINE_USAGE = """from transformers import pipeline

pipe = pipeline("{task}", model={name}, trust_remote_code=True{options})
print(pipe({example}))"""
_ONNX_USAGE = """import onnxruntime
from transformers import AutoTokenizer
from transformers.utils import cached_file

tokenizer = AutoTokenizer.from_pretrained({name}, trust_remote_code=True)
session = onnxruntime.InferenceSession(cached_file({name}, "{graph}"))
{inputs}
(logits,) = session.run(None, dict(inputs))
print(logits.argmax(-1))"""
_PREDICATE_INPUTS = """inputs = tokenizer(["She", "opened", "it"], is_split_into_words=True, return_tensors="{}")
inputs["token_type_ids"][0, [word == 1 for word in inputs.word_ids()]] = 1  # the predicate"""
_PREDICATE_USAGE = """from transformers import AutoModelForTokenClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained({name}, trust_remote_code=True)
model = AutoModelForTokenClassification.from_pretrained({name}, trust_remote_code=True)
{inputs}
print([model.config.id2label[label] for label in model(**inputs).logits[0].argmax(-1).tolist()])"""


class Scores(NamedTuple):
    rows: list[tuple[str, str, float, float | None]]  # split, metric, score and majority baseline
    overlaps: list[str]


def measured_scores(folder: Path) -> Scores:
    """Those of the model in `folder`, if it is a run's final one."""
    if folder.name != FINAL or not (folder.parent / METRICS).exists():
        return Scores([], [])
    metrics = read_record(folder.parent / METRICS)
    own = next((run for run in metrics.get("runs", ()) if run["folder"] == metrics["best_run"]), metrics)
    baselines = metrics.get("majority_baseline", {})
    rows = [
        (split, metric, score, baselines.get(split, {}).get(metric))
        for split in own
        if split.startswith(("validation", "test"))
        for metric, score in own[split].items()
    ]
    return Scores(rows, stored_overlaps(metrics))


def _usage(config: SetConfig, task: str, form: str, name: str, mask_token: str) -> str:
    texts = [f"She opened the {mask_token}." if task == "fill-mask" else "She opened the door.", "It was open."]
    texts = texts[: 2 if config.takes_pairs else 1]
    if form == "onnx":
        plain = f'inputs = tokenizer({json.dumps(texts)[1:-1]}, return_tensors="np")'
        inputs = _PREDICATE_INPUTS.format("np") if config.marks_predicate else plain
        return _ONNX_USAGE.format(name=json.dumps(name), graph=GRAPH, inputs=inputs)
    if config.marks_predicate:
        return _PREDICATE_USAGE.format(name=json.dumps(name), inputs=_PREDICATE_INPUTS.format("pt"))
    example = json.dumps(dict(zip(("text", "text_pair"), texts, strict=True)) if config.takes_pairs else texts[0])
    options = ', aggregation_strategy="first"' if task == "token-classification" else ""
    return _PIPELINE_USAGE.format(task=task, name=json.dumps(name), options=options, example=example)


def _limits(config: SetConfig, tokenizer: Any, form: str) -> list[str]:
    limits = [
        f"It is for English, and takes up to {min(tokenizer.model_max_length, config.max_position_embeddings)} tokens."
    ]
    if config.uses_grammar:
        limits.append("Use it only with this tokenizer, which tags the text. Taggers err more on informal text.")
        limits.append("These scores alone do not show that grammar helps; that takes a baseline and several seeds.")
    if config.uses_grammar and form == "bert":
        limits.append("The tags are folded into `token_type_ids`. With plain BERT's types the answers are wrong.")
    if config.marks_predicate:
        limits.append(
            "It labels the roles of one predicate, whose pieces need token type 1. A pipeline cannot set that."
        )
    return [*limits, "It carries the biases of its training data, whose terms may also apply to it."]


def model_card(config: SetConfig, tokenizer: Any, kind: str, form: str, name: str, scores: Scores) -> str:
    task, history = _PIPELINES.get(kind, "fill-mask"), config.history or []
    metadata: dict[str, Any] = {"language": "en", "library_name": "transformers", "pipeline_tag": task}
    metadata["tags"] = ["set-lm", *["onnx"] * (form == "onnx")]
    if history and history[0]["start"].count("/") == 1 and " " not in history[0]["start"]:
        metadata["base_model"] = history[0]["start"]
    packages = ["transformers", *(["onnxruntime"] if form == "onnx" else ["torch"]), "numba", "nltk"]
    packages += ["spacy", tokenizer.spacy_model] if getattr(tokenizer, "spacy_model", None) else []
    kinds = {config.grammar, config.grammar_table}
    grammar = " and ".join(
        words for key, words in {"pos": "part-of-speech tags", "dep": "dependency labels"}.items() if key in kinds
    )
    rows = [
        f"| {s} | {m} | {score:.4f} | {'' if base is None else f'{base:.4f}'} |" for s, m, score, base in scores.rows
    ]
    table = "\n".join(["| split | metric | score | majority baseline |", "|---|---|---|---|", *rows])
    sections = [
        f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---",
        f"# A {'grammar-aware ' * bool(grammar)}encoder for {task.replace('-', ' ')}",
        f"A BERT encoder of {config.num_hidden_layers} layers and width {config.hidden_size}, trained with set-lm."
        + (f" It also reads each word's {grammar}, which its tokenizer supplies." if grammar else ""),
        f"## Use\n\nIt needs {', '.join(packages)}, and neither set-lm nor NLTK's data.",
        f"```python\n{_usage(config, task, form, name, tokenizer.mask_token)}\n```",
        "## Scores\n\n" + (table if rows else "None were measured for this checkpoint."),
        *(f"**{overlap}**" for overlap in scores.overlaps),
        f"## Data and recipe\n\n```yaml\n{yaml.safe_dump(history, sort_keys=False, default_flow_style=None)}```",
        "## Limits\n\n" + "\n".join(f"- {limit}" for limit in _limits(config, tokenizer, form)),
    ]
    return "\n\n".join(sections) + "\n"
