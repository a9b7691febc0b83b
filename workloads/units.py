"""Numbers with units, as people type them, to seconds, bytes, bytes per second and cores."""

import math
import re

from workloads.errors import InputError

_QUANTITY = re.compile(r"([-+]?[.,]?\d(?:[\d.,]|[\s'’_](?=\d{3}))*(?:[eE][-+]?\d+)?)\s*(.*)")
_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_PREFIXES |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_SIZE = re.compile(r"([kmgt]i?)?(b|bytes?)?")
_RATE = re.compile(r"([kmgt]i?)?(bits?|bytes?|b)(/s|/sec|ps)?", re.IGNORECASE)
_SECONDS = {
    spelling: factor
    for factor, spellings in {
        1e-6: ["us", "µs"],
        1e-3: ["ms", "millisecond", "milliseconds"],
        1.0: ["", "s", "sec", "secs", "second", "seconds"],
        60.0: ["min", "mins", "minute", "minutes"],
        3600.0: ["h", "hr", "hour", "hours"],
    }.items()
    for spelling in spellings
}
_CORES = {"": 1.0, "core": 1.0, "cores": 1.0, "vcpu": 1.0, "m": 1e-3, "millicores": 1e-3}


def _number(text: str) -> float:
    """A number with a decimal point or comma, and perhaps groups of thousands."""
    plain = re.sub(r"[\s'’_]", "", text)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", plain):
        readings = f"{plain.replace(',', '')} or {plain.replace(',', '.')}"
        raise InputError(f'"{text}" could mean {readings}; write one of those')
    for group, mark in (",.", ".,"):
        grouped = re.fullmatch(rf"[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d*)?", plain)
        if grouped and (grouped[2] or plain.count(group) > 1):
            plain = plain.replace(group, "")
            break
    try:
        return float(plain.replace(",", "."))
    except ValueError:
        raise InputError(f'"{text}" is not a number') from None


def _split(value: object, unit: str) -> tuple[float, str]:
    """A number that is finite and not negative, with its own unit or else the given one."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"expected a number, not {value!r}")
    try:
        number = float(value)
    except (ValueError, OverflowError):
        match = _QUANTITY.fullmatch(str(value).strip())
        if not match:
            raise InputError(f'"{value}" is not a number') from None
        number, unit = _number(match[1]), match[2] or unit
    if not 0 <= number < 1e30:
        raise InputError(f'"{value}" is {"negative" if number < 0 else "not a finite number below 1e30"}')
    return number, unit


def _scaled(value: object, unit: str, factors: dict[str, float], examples: str) -> float:
    number, unit = _split(value, unit)
    factor = factors.get(unit.lower())
    if factor is None:
        raise InputError(f'unknown unit "{unit}" in "{value}"; use {examples}')
    return number * factor


def number(value: object, unit: str = "") -> float:
    return _scaled(value, unit, {"": 1.0}, "a bare number")


def seconds(value: object, unit: str = "") -> float:
    return _scaled(value, unit, _SECONDS, "ms, s, min or h")


def cores(value: object, unit: str = "") -> float:
    return _scaled(value, unit, _CORES, "cores (0.5) or millicores (500m)")


def fraction(value: object, unit: str = "") -> float:
    share = _scaled(value, unit, {"": 1.0, "%": 0.01}, "a fraction (0.01) or a percentage (1%)")
    if share > 1:
        raise InputError(f'"{value}" is above 1; write a fraction (0.01) or a percentage (1%)')
    return share


def size(value: object, unit: str = "") -> int:
    amount, unit = _split(value, unit)
    if not unit and amount:
        raise InputError(f'the size "{value}" needs a unit, as in "{value} MB" or "{value} MiB"')
    match = _SIZE.fullmatch(unit.lower())
    # A lone "m" is a thousandth to Kubernetes and a mebibyte to Docker.
    if not match or unit in ("m", "g"):
        raise InputError(f'unknown unit "{unit}" in "{value}"; use B, kB, MB, GB, KiB, MiB or GiB')
    thousands = isinstance(value, str) and re.match(r"\s*[1-9]\d{0,2}\.000(?!\d)", value)
    if not match[1] and (amount != math.floor(amount) or thousands):
        raise InputError(f'"{value}" is not a whole number of bytes; write thousands without a separator')
    return round(amount * _PREFIXES[match[1] or ""])


def rate(value: object, unit: str = "") -> float:
    amount, unit = _split(value, unit)
    if not unit:
        raise InputError(f'the rate "{value}" needs a unit, as in "{value} MB/s" or "{value} Mbit/s"')
    match = _RATE.fullmatch(unit.replace(" ", ""))
    if not match or not (match[3] or match[2].lower().startswith("bit")):
        raise InputError(f'unknown unit "{unit}" in "{value}"; use kB/s, MB/s, MiB/s, Mbit/s or Gbps')
    if unit in ("mb/s", "gb/s") or (unit.isupper() and match[2] + (match[3] or "") == "BPS"):
        raise InputError(f'"{unit}" in "{value}" could mean bits or bytes; write MB/s or Mbit/s')
    bits = match[2] == "b" or match[2].lower().startswith("bit")
    return amount * _PREFIXES[(match[1] or "").lower()] / (8 if bits else 1)


def amount(value: object, unit: str = "") -> float:
    """A counted resource: a bare number of chips, say, or a size."""
    count, given = _split(value, unit)
    return size(value, unit) if given else count
