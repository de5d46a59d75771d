"""`tagger.json`: the parameters of NLTK's tagger and of Punkt, its sentence splitter. It is saved with a tokenizer."""

import json

RESOURCES = {
    "averaged_perceptron_tagger_eng": "taggers/averaged_perceptron_tagger_eng/",
    "punkt_tab": "tokenizers/punkt_tab/english/",
}
FORMAT_VERSION = 1


def _require_nltk_data() -> None:
    """Find each resource on NLTK's search path, or else download it."""
    import nltk

    for package, path in RESOURCES.items():
        try:
            nltk.data.find(path)
        except LookupError:
            try:
                nltk.download(package, quiet=True, raise_on_error=True)
            except ValueError:
                raise FileNotFoundError(
                    f"NLTK's {package} is not installed and could not be downloaded. On a machine with network access, "
                    f"run `python -m nltk.downloader -d DIR {' '.join(RESOURCES)}`, copy DIR here and set "
                    "NLTK_DATA=DIR. With only a conda mirror, put micromamba or conda on PATH and run scripts/setup "
                    "in a checkout."
                ) from None


def parameters_from_nltk() -> bytes:
    """The contents of `tagger.json`. They are the same wherever NLTK's data came from, so they can be fingerprinted."""
    from nltk.data import find
    from nltk.tag import PerceptronTagger
    from nltk.tokenize.punkt import load_punkt_params

    _require_nltk_data()
    tagger, punkt = PerceptronTagger(), load_punkt_params(find(RESOURCES["punkt_tab"]))
    parameters = {
        "format_version": FORMAT_VERSION,
        "tagger": {"weights": tagger.model.weights, "tagdict": tagger.tagdict, "classes": sorted(tagger.classes)},
        "punkt": {
            "abbrev_types": sorted(punkt.abbrev_types),
            "collocations": sorted(punkt.collocations),
            "sent_starters": sorted(punkt.sent_starters),
            "ortho_context": punkt.ortho_context,
        },
    }
    return json.dumps(parameters, sort_keys=True, separators=(",", ":")).encode()


def parse_parameters(data: bytes) -> dict:
    parameters = json.loads(data)
    # An export runs this file without the rest of set-lm, so it cannot share the check in storage/records.py.
    if parameters["format_version"] > FORMAT_VERSION:
        raise ValueError(f"The tagger file has format {parameters['format_version']}; upgrade set-lm to read it.")
    return parameters
