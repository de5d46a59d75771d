"""NLTK's word and sentence splitters, imported without the rest of NLTK.

`import nltk` loads all of NLTK, SciPy and scikit-learn, which takes longer than everything else before a first answer.
"""

import sys
from functools import cache
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace


@cache
def nltk_splitters() -> SimpleNamespace:
    """The modules `destructive`, which splits words, and `punkt`, which splits sentences."""
    is_imported = "nltk" in sys.modules
    try:
        for package in () if is_imported else ("nltk", "nltk.tokenize"):
            if spec := find_spec(package):
                sys.modules[package] = module_from_spec(spec)  # the package, without running its __init__.py
        from nltk.tokenize import destructive, punkt
    finally:
        if not is_imported:  # so that a later `import nltk` gives the whole package
            for name in [name for name in sys.modules if name.partition(".")[0] == "nltk"]:
                del sys.modules[name]
    return SimpleNamespace(destructive=destructive, punkt=punkt)
