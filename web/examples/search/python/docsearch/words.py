"""Splits text into the words that the index stores."""

import re


def extract_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
