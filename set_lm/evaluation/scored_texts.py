"""Reading a labelled file to score a finished classifier on."""

from collections import Counter
from dataclasses import replace

from set_lm.data.labelled_file import read_labelled_file
from set_lm.data.labels import label_text, spellings
from set_lm.data.read_options import ReadOptions
from set_lm.data.split_sources import split_tables
from set_lm.data.tables import require_encoding_applies
from set_lm.data.word_lines import TagColumn
from set_lm.finetuning.text_data import read_labelled_split
from set_lm.tasks.classification import METRICS, MULTI_LABEL, REGRESSION, Classification
from set_lm.tasks.task import Answer

from .config import EvaluateClassifyConfig
from .scored_set import ScoredSet, chosen_split, require_a_known_label


def read_scored_texts(
    config: EvaluateClassifyConfig, task: Classification, text_columns: list[str], tags: TagColumn | None
) -> ScoredSet:
    """`text_columns` are those that the model was trained on."""
    columns = (config.text_column, config.label_column, config.pair_column)
    options = ReadOptions(config.encoding, *columns, hub_config=config.hub_config, tags=tags)
    notes: list[str] = []
    table = chosen_split(split_tables(config.data, options, notes, needs_train=False), config, notes)
    require_encoding_applies(config.encoding, [table])
    unknown: dict[str, int] = {}
    if task.problem_type != REGRESSION:
        is_multi_label = task.problem_type == MULTI_LABEL
        file = read_labelled_file(
            table, options, config.verbatim, "multi" if is_multi_label else "single", task.labels, text_columns
        )
        found = [label for row in file.rows for label in row.labels]
        task = _with_numbers_for_unnamed_labels(task, found, notes)
        names, known = spellings(found), {label_text(label).casefold() for label in task.labels}
        counts = Counter(label.casefold() for label in found)
        unknown = {names[key]: count for key, count in counts.most_common() if key not in known}
        require_a_known_label(counts, unknown, task.labels, config.data)

    scoring_task = replace(task, labels=[*task.labels, *unknown])
    split, reading_notes = read_labelled_split(table, scoring_task, options, config.verbatim, text_columns)
    # Any answer of the scoring task will do here, as each holds the right one.
    gold = [answer["gold"] for answer in scoring_task.majority(split, split)]

    def for_scoring(answers: list[Answer]) -> list[Answer]:
        return [answer | {"gold": right} for answer, right in zip(answers, gold, strict=True)]

    return ScoredSet(
        model_task=task,
        inputs=replace(split, labels=None),
        scoring_task=scoring_task,
        gold=gold,
        for_scoring=for_scoring,
        metric=METRICS[task.problem_type][0],
        unknown=unknown,
        notes=[*notes, *reading_notes],
    )


def _with_numbers_for_unnamed_labels(task: Classification, found: list[str], notes: list[str]) -> Classification:
    """transformers calls a label without a name LABEL_0, LABEL_1 and so on. Data for such a model has the numbers."""
    numbers = [str(number) for number in range(len(task.labels))]
    if task.labels != [f"LABEL_{number}" for number in numbers] or not all(map(str.isdecimal, found)):
        return task
    notes.append("The model's labels have no names, so the data's 0 is its LABEL_0, 1 its LABEL_1, and so on.")
    return replace(task, labels=numbers)
