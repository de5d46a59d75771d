"""The tagger's and Punkt's parameters, as the one JSON file that travels with a tokenizer."""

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
    """The same bytes wherever NLTK's data came from, so that they can be fingerprinted."""
    from nltk.tag import PerceptronTagger
    from nltk.tokenize.punkt import PunktTokenizer

    _require_nltk_data()
    tagger, punkt = PerceptronTagger(), PunktTokenizer()._params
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
    if parameters["format_version"] > FORMAT_VERSION:
        raise ValueError(f"The tagger file has format {parameters['format_version']}; upgrade set-lm to read it.")
    return parameters
