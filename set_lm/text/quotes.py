"""Double quotes among words that came already split.

The tagger knows a quote only as NLTK's word splitter rewrites it: `` where it opens and '' where it closes. The
splitter goes by the space before the quote. Split words have lost their spaces, so here the neighbours decide.
"""

_OPENING, _CLOSING = "``", "''"
_CURLY = {"“": _OPENING, "”": _CLOSING}
_QUOTES = frozenset(('"', *_CURLY))
_BEFORE_OPENING = frozenset("([{:")
_AFTER_CLOSING = frozenset(".,;:?!)]}")
_BEFORE_CLOSING = frozenset(".?!")


def with_nltk_quotes(words: list[str]) -> list[str]:
    if _QUOTES.isdisjoint(words):
        return words
    places = [place for place, word in enumerate(words) if word in _QUOTES]
    rewritten, previous = list(words), None
    for place in places:
        word = words[place]
        previous = _CURLY.get(word) or (_OPENING if _opens(words, place, previous, len(places)) else _CLOSING)
        rewritten[place] = previous
    return rewritten


def _opens(words: list[str], place: int, previous_quote: str | None, quote_count: int) -> bool:
    if place == 0 or words[place - 1] in _BEFORE_OPENING:
        return True
    if place == len(words) - 1 or words[place + 1] in _AFTER_CLOSING:
        return False
    if previous_quote is not None:
        return previous_quote == _CLOSING
    # A sentence may begin inside a quotation, as in: Stop it," he said.
    may_end_speech = words[place - 1] in (",", ";") and quote_count % 2 == 1 and words[place + 1].islower()
    return not (words[place - 1] in _BEFORE_CLOSING or may_end_speech)
