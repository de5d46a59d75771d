"""`set-lm finetune --teacher`: a model is trained alone and on a teacher's answers, and the three are compared."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from set_lm.checkpoints.final_model import install_model
from set_lm.checkpoints.finding import FINAL
from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.corpus.shards import Corpus
from set_lm.data.given_tags import given_tags_of
from set_lm.data.glue_datasets import glue_names
from set_lm.data.leaks import ModelView
from set_lm.data.splits import TRAIN
from set_lm.errors import UserError
from set_lm.finetuning.config import BioConfig, ClassifyConfig, GlueConfig
from set_lm.finetuning.glue import write_submissions
from set_lm.finetuning.job_tags import tag_column
from set_lm.finetuning.labelled_data import LabelledData, Transfer
from set_lm.finetuning.readers import read_data
from set_lm.finetuning.starting_point import starting_tokenizer
from set_lm.finetuning.summary import RUNS
from set_lm.finetuning.sweep import claimed_for_students, sweep
from set_lm.prediction.inputs import read_all_texts
from set_lm.storage.files import digest_of, write_bytes, write_json
from set_lm.tasks.task import Text
from set_lm.text.annotator import Annotator
from set_lm.training.provenance import public_name
from set_lm.training.run_folder import METRICS, finished_metrics
from set_lm.training.runtime import Runtime

from .comparison import seen_by_teacher, size_and_speed
from .examples import kind_of
from .label_matching import matched
from .stored_answers import stored_answers, stored_examples
from .teacher import load_finished, weights_fingerprint
from .transfer_set import TransferSet

ALONE, DISTILLED = "alone", "distilled"
Config = GlueConfig | ClassifyConfig | BioConfig


def distil(config: Config) -> dict[str, dict[str, Any]]:
    """Returns the contents of `metrics.json`, under the name of the data."""
    runtime, out = Runtime(config.train), Path(config.out).expanduser()
    if isinstance(config, GlueConfig):
        if len(config.tasks) != 1:
            raise UserError("A teacher knows one task, so name exactly one GLUE task.")
        config = replace(config, tasks=glue_names(config.tasks))
    name = config.tasks[0] if isinstance(config, GlueConfig) else Path(config.data).name
    job = _Distillation(config, runtime.on_main(lambda: read_data(config)), runtime)
    with claimed_for_students(job.data, config, job.sources, runtime):
        return {name: runtime.on_main(lambda: finished_metrics(out)) or job.run(name)}


class _Distillation:
    def __init__(self, config: Config, data: LabelledData, runtime: Runtime) -> None:
        """Load and check all that the job reads, so that a mistake is reported before anything is written."""
        assert config.teacher is not None
        self._config, self.data, self._runtime, self._teacher_name = config, data, runtime, config.teacher
        self._out, self._kind = Path(config.out).expanduser(), kind_of(data.task)
        self._view = (
            ModelView(config.model) if isinstance(config, BioConfig) else ModelView(config.model, config.max_length)
        )
        has_given_tags = bool(given_tags_of(data.splits[TRAIN]))
        if config.corpus and (data.task.takes_pairs or has_given_tags):
            raise UserError(
                "--corpus gives single sentences without given tags, which this job cannot use. Leave it out."
            )
        self._corpus = Corpus.open(config.corpus, verify=runtime.is_main) if config.corpus else None
        self._unlabelled = runtime.on_main(self._read_unlabelled)
        self._annotator = self._student_annotator()
        self._teacher = load_finished(config.teacher, runtime)
        if self._teacher.needs_given_tags and not has_given_tags:
            raise UserError(
                f"The teacher {config.teacher} reads given tags. Add --tagger given and data that has them."
            )
        self._teacher_task, self._teacher_logits = matched(self._teacher, config.teacher, data, runtime)
        # Fingerprints, since the files may move.
        self.sources = {
            "teacher": f"the weights {weights_fingerprint(self._teacher.model)}",
            "unlabelled": config.unlabelled and f"the texts {digest_of(self._unlabelled)}",
            "corpus": self._corpus and f"the shards {self._corpus.fingerprint}",
        }

    def _read_unlabelled(self) -> list[Text]:
        config = self._config
        if not config.unlabelled:
            return []
        encoding, tags = ("utf-8", None) if isinstance(config, GlueConfig) else (config.encoding, tag_column(config))
        trained_on = self.data.model_settings["text_columns"] or []
        return read_all_texts(config.unlabelled, trained_on, self.data.task.takes_pairs, encoding, tags)

    def _student_annotator(self) -> Annotator:
        """The student's own, or NLTK's for a student that reads no tags."""
        tokenizer = starting_tokenizer(self._config, self.data.task, self.data.splits)
        if not hasattr(tokenizer, "annotator"):
            tokenizer = load_set_tokenizer(self._config.model, need_tag_rows=False)
        return tokenizer.annotator

    def _transfer(self) -> Transfer:
        runtime, kind, chooser = self._runtime, self._kind, TransferSet(self.data, self._view)
        labelled = runtime.on_main(chooser.labelled_rows)
        words = self._config.transfer_words
        make = partial(chooser.further_examples, labelled, self._unlabelled, self._corpus, words, self._annotator)
        further = runtime.on_main(lambda: stored_examples(self._out, kind, make))
        examples = kind.of_split(labelled) + further

        def answer(chunk: list[Any]) -> Any:
            with runtime.autocast():
                return kind.answers(chunk, self._teacher_logits(kind.as_split(chunk)))

        split = kind.taught(examples, stored_answers(self._out, examples, answer, runtime), labelled)
        description = f"{len(further):,} further texts that {public_name(self._teacher_name)} labelled"
        return Transfer(split, description, digest_of([self.sources, len(further)]))

    def run(self, name: str) -> dict[str, Any]:
        config, data, runtime, out = self._config, self.data, self._runtime, self._out
        seen = runtime.on_main(lambda: seen_by_teacher(self._teacher_name, data, self._view))
        for line in seen.overlaps:
            runtime.say(line)
        untaught = config.without_teacher()
        summaries = {ALONE: sweep(data, replace(untaught, out=str(out / ALONE)), runtime, f"{name} alone", out)}
        taught = replace(data, transfer=self._transfer())
        summaries[DISTILLED] = sweep(
            taught, replace(config, out=str(out / DISTILLED)), runtime, f"{name} distilled", out
        )

        models = {"teacher": self._teacher_scores() | size_and_speed(self._teacher, data)}
        for student, summary in summaries.items():
            scores = {split: summary[split] for split in data.scored_splits}
            models[student] = scores | size_and_speed(load_finished(str(out / student), runtime), data)
        summary = summaries[DISTILLED]
        summary |= {"models": models, "best_run": f"{DISTILLED}/{summary['best_run']}"}
        summary["runs"] = [run | {"folder": f"{DISTILLED}/{run['folder']}"} for run in summary["runs"]]
        summary |= {"overlaps": seen.overlaps + summary["overlaps"], "notes": summary["notes"] + seen.notes}
        for split in seen.mostly_seen:
            summary["lead_over_tfidf"].pop(split, None)
        runtime.on_main(lambda: self._write_results(summary))
        return summary

    def _teacher_scores(self) -> dict[str, Any]:
        task, splits = self._teacher_task, {name: self.data.splits[name] for name in self.data.scored_splits}
        answers = {name: task.decode(split, self._teacher_logits(split)) for name, split in splits.items()}
        return {name: task.score(name, answers[name]).metrics for name in splits}

    def _write_results(self, summary: dict[str, Any]) -> None:
        """The job's folder gets the distilled student's model and predictions, and `metrics.json` last."""
        out, source = self._out, self._out / DISTILLED
        install_model(source / FINAL, out / FINAL, earlier_sources=list(source.glob(f"{RUNS}/*/{FINAL}")))
        for file in source.glob("predictions-*.jsonl"):
            write_bytes(out / file.name, file.read_bytes())
        if isinstance(self._config, GlueConfig):
            write_submissions(self._config.tasks[0], self.data, out, out)
        write_json(out / METRICS, summary)
