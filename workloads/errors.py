"""The two ways in which the testbed refuses, each with a message meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user wrote is wrong. The message names the place, the cause and the remedy."""


class PlatformError(RuntimeError):
    """The machine or the stack cannot do what was asked. The message names the remedy."""


def closest(word: str, choices: Iterable[str]) -> str:
    """A hint to append to a message about an unknown name, or nothing if no name is near."""
    matches = get_close_matches(word, list(choices), n=1)
    return f' (closest: "{matches[0]}")' if matches else ""
