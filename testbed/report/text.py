"""Numbers as people read them, and users' text as text."""

import math
import re
from numbers import Integral, Real

MISSING = "–"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"{\ttfamily\char34}",
        # At the start of a row, these would be arguments of the `\\` before them.
        "[": "{[}",
        "*": "{*}",
        **{
            symbol: rf"\ensuremath{{{command}}}"
            for symbol, command in {
                "−": "-",
                "≤": r"\leq",
                "≥": r"\geq",
                "≈": r"\approx",
                "∞": r"\infty",
                "α": r"\alpha",
                "β": r"\beta",
                "γ": r"\gamma",
                "λ": r"\lambda",
                "ρ": r"\rho",
            }.items()
        },
    }
)


def printable(text: str) -> str:
    """Replaces what XML forbids, and what would break or reverse a line."""
    return _CONTROL.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)


def latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).replace("\ufffd", "?").translate(_LATEX))


def decimals(value: float) -> int:
    """As many as give three significant digits."""
    return max(0, 2 - math.floor(math.log10(abs(value)))) if value and math.isfinite(value) else 0


def number(value: object, places: int | None = None) -> str:
    """`1,234`, `12.3`, `0.00123`; a dash for None and NaN."""
    if not isinstance(value, Real) or math.isnan(value):
        return MISSING
    if isinstance(value, Integral):
        return f"{int(value):,}"
    places = decimals(float(value)) if places is None else places
    return f"{value:.2e}" if places > 6 else f"{value:z,.{places}f}"


def byte_unit(size: float) -> tuple[str, float]:
    """The name and size of the unit that suits this many bytes."""
    power = min(4, int(math.log10(size) // 3)) if size >= 1 else 0
    return ("B", "kB", "MB", "GB", "TB")[power], 1000.0**power


def size(value: float) -> str:
    name, unit = byte_unit(value)
    return f"{number(value / unit)} {name}"


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"
