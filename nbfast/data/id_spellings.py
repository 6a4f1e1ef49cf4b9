"""Match two lists of ids that spell the same names differently."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from nbfast.data.sample_names import n_shared, sample_names

# A number, or a word that ends where a capital follows a small letter.
_WORD = re.compile(r"\d+|[^\W\d_]+?(?:(?<=[a-z])(?=[A-Z])|(?![^\W\d_]))")
_R_PREFIX = re.compile(r"^X(?=[\d_.])")
_FILE = re.compile(r"[/\\]|\.[A-Za-z]")

Words = tuple[str, ...]


def r_name(text: str) -> str:
    """Spell a name as R's make.names does."""
    dotted = re.sub(r"[^\w.]", ".", text)
    return dotted if re.match(r"[^\W\d_]|\.(?!\d)", text) else f"X{dotted}"


def match_spellings(ids: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Give each of the distinct ids its place among the distinct names, or -1.

    Case, punctuation and leading zeros do not count, nor does a prefix or a suffix that one list has
    throughout and the other lacks. A path stands for its sample. The match is one to one, or empty.
    """
    best = np.full(len(ids), -1)
    for ours, theirs in product(_readings(ids), _readings(names)):
        (our_start, our_end), (their_start, their_end) = _shared(ours), _shared(theirs)
        for starts, ends in product(_cuts(our_start, their_start), _cuts(our_end, their_end)):
            keys, wanted = _keys(ours, starts[0], ends[0]), _keys(theirs, starts[1], ends[1])
            place_of = {key: place for place, key in enumerate(wanted)}
            if len(place_of) == len(wanted) and len(set(keys)) == len(keys):
                places = np.array([place_of.get(key, -1) for key in keys])
                best = max(best, places, key=lambda found: (found >= 0).sum())
            if (best >= 0).sum() == min(len(ids), len(names)):
                return best
    return best


def _readings(ids: Sequence[str]) -> Iterator[list[Words]]:
    yield [_words(text) for text in ids]
    if ids and all(_FILE.search(text) and _WORD.search(text) for text in ids):
        yield [_words(text) for text in sample_names(ids)]


def _words(text: str) -> Words:
    # The dot keeps 1_1 apart from 11.
    words = _WORD.findall(_R_PREFIX.sub("", text))
    return tuple(f"{word.lstrip('0')}." if word.isdigit() else word.casefold() for word in words)


def _shared(ids: list[Words]) -> tuple[int, int]:
    """The numbers of words that all ids begin with, and end with. One id alone shares nothing."""
    if len(ids) < 2:
        return 0, 0
    return n_shared(ids), n_shared([words[::-1] for words in ids])


def _cuts(n_ours: int, n_theirs: int) -> list[tuple[int, int]]:
    """Cut one side only: ctrl_1 and drug_1 are not the same sample."""
    return [*((n, 0) for n in range(n_ours + 1)), *((0, n + 1) for n in range(n_theirs))]


def _keys(ids: list[Words], start: int, end: int) -> list[str]:
    return ["".join(words[start : len(words) - end]) for words in ids]
