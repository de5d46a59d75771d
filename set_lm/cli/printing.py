"""Results for people to read, on standard output."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from set_lm.progress import ERROR_METRICS, duration, points, shown_score
from set_lm.scoring import remarks as wording

if TYPE_CHECKING:
    from set_lm.corpus.shards import Corpus

_MOST_CONFUSION_CLASSES = 8  # a larger confusion matrix does not fit a terminal
_MODEL_TITLES = {"teacher": "teacher", "alone": "student alone", "distilled": "distilled student"}
_FINISHED_EARLIER = "set-lm 0.1.0 finished this run, so its scores have no intervals and only the majority baseline."


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # so that tables in a log file are not wrapped
    return console


def _line(text: str = "") -> None:
    _console().print(text, soft_wrap=True)


def _table(header: list[str], rows: Iterable[Iterable[object]], text_columns: int = 1) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for number, title in enumerate(header):
        table.add_column(title, justify="left" if number < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    _console().print(table)
    _line()


def _show_statistics(manifest: dict[str, Any]) -> None:
    from set_lm.corpus.inspection import mean_sentence_words, remarks

    counts = manifest["counts"]
    rows = ((unit, outcome.replace("_", " "), count) for unit in counts for outcome, count in counts[unit].items())
    _table(["unit", "outcome", "count"], rows, text_columns=2)
    _line(f"A sentence has {mean_sentence_words(manifest):.1f} words on average. Shards: {len(manifest['shards'])}.")
    for remark in remarks(manifest):
        _line(remark)


def show_vocabulary(config: Any, record: dict[str, Any]) -> None:
    rows = {"pieces": record["size"], "words read": record["words"]}
    rows["tokens per word"] = f"{record['tokens_per_word']:.3f}"
    if "tokens_per_word_before" in record:
        rows["tokens per word before"] = f"{record['tokens_per_word_before']:.3f}"
    _table(["vocabulary", ""], rows.items())
    _line(f"The vocabulary is in {config.out}. Name that folder as --tokenizer in `set-lm prepare`.")


def show_prepared(config: Any, manifest: dict[str, Any] | None) -> None:
    if manifest is not None:
        _show_statistics(manifest)
        _line(f"The corpus is in {config.out}.")


def show_corpus(config: Any, corpus: "Corpus") -> None:
    from set_lm.corpus.inspection import draw_figure, sample_sentences, sentence_records

    if config.jsonl:
        for record in sentence_records(corpus):
            print(json.dumps(record))
        return
    _show_statistics(corpus.manifest)
    for sentence in sample_sentences(corpus, config.samples):
        _line(f"\n{sentence}")
    if config.figure:
        draw_figure(corpus.manifest, Path(config.figure))
        _line(f"\nDrew {config.figure}.")
    else:
        _line("\nTo draw sentence lengths and tag frequencies, add --figure FILE.png.")


def show_pretraining(config: Any, result: dict[str, Any]) -> None:
    if estimate := result.get("estimate"):
        rows = {
            "parameters": estimate["parameters"],
            "tokens": estimate["tokens"],
            "passes over the corpus": f"{estimate['passes_over_corpus']:,.2f}",
            "micro-batches per step and device": estimate["micro_batches_per_step"],
            "peak memory per device": f"{estimate['peak_memory_bytes'] / 2**30:.1f} GiB",
            "tokens/s": round(estimate["tokens_per_s"]),
            "estimated time": duration(estimate["seconds"]),
        }
        _table(["dry run", ""], rows.items())
        return
    _table(["validation", ""], ((name, shown_score(name, score)) for name, score in result["validation"].items()))
    _line(f"The model is in {Path(config.out) / 'final'}.")


def show_blimp(config: Any, metrics: dict[str, Any]) -> None:
    groups = [*metrics["phenomena"].items(), ("all", metrics["test"])]
    _table(["phenomenon", "accuracy", "pairs"], ((name, points(one["accuracy"]), one["pairs"]) for name, one in groups))
    _line("Accuracy is in percent, and chance is 50." + (f" The results are in {config.out}." if config.out else ""))


def _show_details(details: dict[str, Any]) -> None:
    scores = details["classes"]
    names = ("precision", "recall", "f1")
    _table(["class", *names, "support"], ((c, *(points(s[n]) for n in names), s["support"]) for c, s in scores.items()))
    if (confusion := details.get("confusion")) and len(confusion["labels"]) <= _MOST_CONFUSION_CLASSES:
        labels, counts = confusion["labels"], confusion["counts"]
        _table(["true \\ predicted", *labels], ([label, *row] for label, row in zip(labels, counts, strict=True)))


def _score_cells(summary: dict[str, Any], split: str, metric: str, baselines: list[str]) -> list[str]:
    """A score with any spread over the seeds, its interval, and the score of each of the `baselines`."""
    shown, stored = partial(wording.shown_number, metric=metric), wording.stored_baselines(summary)
    spread = f" ± {shown(summary['spread'][split][metric])}" if summary.get("spread") else ""
    interval = wording.shown_interval(summary.get("intervals", {}).get(split, {}).get(metric, []), metric)
    theirs = (shown(stored[name][split][metric]) if name in stored else "" for name in baselines)
    return [shown(summary[split][metric]) + spread, interval, *theirs]


def _score_header(baselines: list[str]) -> list[str]:
    return ["metric", "score", "95% interval", *(wording.BASELINE_TITLES[name] for name in baselines)]


def _show_score_table(results: dict[str, dict[str, Any]]) -> None:
    stored = {name for summary in results.values() for name in wording.stored_baselines(summary)}
    baselines = [name for name in wording.BASELINE_TITLES if name in stored]
    rows = (
        (name, split, metric, *_score_cells(summary, split, metric, baselines), f"{summary['lr']:g}")
        for name, summary in results.items()
        for split in summary["details"]
        for metric in summary[split]
    )
    _table(["task", "split", *_score_header(baselines), "lr"], rows, text_columns=3)


def _show_teacher_and_students(summary: dict[str, Any]) -> None:
    metric, splits = summary["metric"], list(summary["details"])
    rows = []
    for name, model in summary["models"].items():
        scores = (wording.shown_number(model[split][metric], metric) for split in splits)
        rows.append((_MODEL_TITLES[name], *scores, model["parameters"], round(model["texts_per_s"])))
    _table(["model", *(f"{split} {metric}" for split in splits), "parameters", "texts/s"], rows)


def _units(summaries: Iterable[dict[str, Any]]) -> str:
    metrics = {metric for summary in summaries for split in summary["details"] for metric in summary[split]}
    errors = [metric for metric in ERROR_METRICS if metric in metrics]
    return "Scores are in percent" + (f" ({' and '.join(errors)} in the target's units)" if errors else "")


def _score_remarks(summary: dict[str, Any]) -> list[str]:
    """The remarks that matter most come first."""
    leads = [wording.lead_remark(summary["metric"], *lead) for lead in summary.get("lead_over_tfidf", {}).items()]
    too_old = [_FINISHED_EARLIER] * ("baselines" not in summary)
    return [*summary["overlaps"], *summary["warnings"], *leads, *too_old, *summary["notes"]]


def _loses_to_tfidf(summary: dict[str, Any]) -> bool:
    return bool(wording.loss_warnings(summary["metric"], summary, wording.stored_baselines(summary)))


def show_scores(config: Any, results: dict[str, dict[str, Any]]) -> None:
    if len(results) == 1:
        (details,) = (summary["details"] for summary in results.values())
        split = "test" if "test" in details else "validation"
        if details[split]:
            _line(f"The best run on the {split} set:")
            _show_details(details[split])
    _show_score_table(results)
    for summary in (summary for summary in results.values() if "models" in summary):
        _show_teacher_and_students(summary)
    for name, summary in results.items():
        for remark in _score_remarks(summary):
            _line(f"{name}: {remark}")
    if any(_loses_to_tfidf(summary) for summary in results.values()):
        _line(wording.ADVICE)
    seeds = f", as the mean and standard deviation of {config.seeds} seeds" if config.seeds > 1 else ""
    _line(f"{_units(results.values())}{seeds}. The results are in {config.out}.")


def show_evaluation(config: Any, metrics: dict[str, Any]) -> None:
    if details := metrics["details"]["test"]:
        _show_details(details)
    baselines = list(wording.stored_baselines(metrics))
    rows = ((metric, *_score_cells(metrics, "test", metric, baselines)) for metric in metrics["test"])
    _table(_score_header(baselines), rows)
    for remark in _score_remarks(metrics) + [wording.ADVICE] * _loses_to_tfidf(metrics):
        _line(remark)
    results = f" The results are in {config.out}." if config.out else ""
    _line(f"{_units([metrics])}, on {metrics['examples']:,} examples.{results}")


def show_comparison(config: Any, comparison: dict[str, Any]) -> None:
    from set_lm.evaluation.conclusion import titles
    from set_lm.evaluation.tables import shown_table

    _table(*shown_table(comparison, titles(comparison, {name: name for name in comparison["variants"]})))
    for remark in (*comparison["overlaps"], *comparison["notes"]):
        _line(remark)
    for name, variant in comparison["variants"].items():
        for warning in variant["warnings"]:
            _line(f"{name}: {warning}")
    for line in comparison["conclusion"]:
        _line(line)
    _line(f"The report is {Path(config.out) / 'report.html'}. The table is beside it, as CSV and LaTeX.")
    for name, shown in comparison["names_in_report"].items():
        if shown != name:
            _line(f"To keep paths out of the report, {name} is called {shown} there.")


def show_export(config: Any, commit: str | None) -> None:
    from set_lm.export.export import int8_report_of
    from set_lm.export.int8_report import int8_remarks, int8_table

    if report := int8_report_of(Path(config.out).expanduser()):
        _table(*int8_table(report))
        _line("\n".join(int8_remarks(report)))
    _line(f"The export is in {config.out}; its README.md shows how to load it.")
    if commit:
        _line(f"Uploaded as {commit}")
