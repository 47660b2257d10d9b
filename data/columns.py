"""This module reduces the names of columns and symbols to keys, so that different spellings compare equal."""

import re
import unicodedata
from functools import lru_cache

_ASIDES = re.compile(
    r"^\W*\d+[a-z]?\. "  # 1. open
    r"|(?<=\w)\s*[(\[][^(\[]*[)\]]|[ _](?:in )?(?:USD|EUR|GBP)$"  # Close (USD), Close USD
    r"|(?i: (?:adjusted )?close price adjusted .*)"  # a tooltip copied from a web page
)
QUOTE_CURRENCIES = re.compile(r"(?<![A-Z])(USD[TC]?|BUSD|EUR|GBP|JPY)(?![A-Z])|[$€£]", re.IGNORECASE)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Reduce a column's name to lower-case letters and digits, without accents, numbering or a unit in brackets."""
    name = _ASIDES.sub("", name.strip())
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.upper().casefold())))


def symbol_key(symbol: str) -> str:
    """Return a key that is equal for all spellings of a symbol.

    Files differ in case, and write BRK.B, BRK-B or BRK/B.
    """
    return unicodedata.normalize("NFKC", symbol).strip().casefold().rstrip(".").replace("-", ".").replace("/", ".")
