"""Recognizing text that is plainly not English, so that it does not get English tags unnoticed.

A lack of English words proves nothing, since code, names and lists lack them too. So the text must show another
language: its commonest small words, or letters that English does not have.
"""

import re
from collections import Counter
from collections.abc import Iterable

_WORD = re.compile(r"[^\W\d_]{2,}")
_SIGN_OF_CODE = re.compile(r"[={}]")  # short names of variables look like the small words of any language
_ENGLISH = """the and that with this you are have from not what which they she his would there been were of to it for my
    how can but had by we your their"""
# None of these is a common word or abbreviation in English or in code.
_OTHER_LANGUAGES = {
    "French": "le la les des du une et est que qui dans pour pas sur avec ce il elle je nous vous au aux ne de sont",
    "Spanish": "el los las una por para con como pero su se es muy lo mi sus",
    "Portuguese": "uma da dos das em ao foi mais muito seu sua ele ela",
    "Italian": "di che della delle gli sono nel alla anche questo molto",
    "German": "der das und ist nicht ein eine ich zu mit sich auf dem den von auch wir sie wird sehr",
    "Dutch": "het een van en dat niet zijn voor op te ook maar ik naar wordt",
    "Scandinavian": "och att det som og ikke inte jeg jag til av har ett",
    "Slavic": "nie na jest jak ale za od po sa koji",
    "Finnish": "ja ei oli se kun mutta ovat joka kuin niin",
    "Turkish": "bir ve bu ile ama gibi daha",
    "Indonesian": "yang dan ini itu dengan untuk tidak dari saya akan pada",
    "Swahili": "ya wa kwa ni katika kuwa hii",
    "Tagalog": "ang ng mga ay ako siya",
}
_ENGLISH_WORDS = frozenset(_ENGLISH.split())
_OTHER_WORDS = frozenset(" ".join(_OTHER_LANGUAGES.values()).split())
_LEAST_SHARE, _LEAST_RATIO, _FEWEST_DIFFERENT = 0.15, 4, 8


def foreign_words(texts: Iterable[str]) -> list[str]:
    """The commonest words that show the texts to be in another language. Empty unless that is plain."""
    lines = (line for text in texts for line in text.splitlines() if not _SIGN_OF_CODE.search(line))
    words = Counter(word for line in lines for word in _WORD.findall(line))
    english = sum(count for word, count in words.items() if word.lower() in _ENGLISH_WORDS)
    # A word with a capital letter may be a name, which English text has in any language.
    foreign = Counter(
        {word: n for word, n in words.items() if word in _OTHER_WORDS or not (word.isascii() or word[0].isupper())}
    )
    is_plain = foreign.total() >= max(_LEAST_SHARE * words.total(), _LEAST_RATIO * english)
    return [word for word, _ in foreign.most_common(5)] if is_plain and len(foreign) >= _FEWEST_DIFFERENT else []
