"""A number as its Excel format shows it, but never rounded, and without currency or thousands marks.

Babel's patterns mean the same as Excel's digits. It is Excel's way to spell the text around them that is read here.
"""

import re
import unicodedata
from decimal import Decimal, localcontext
from functools import cache

from babel.numbers import format_decimal

# Quoted text, an escaped letter, padding, a colour or a locale, digits with their marks, or any one letter.
_TOKEN = re.compile(r'"[^"]*"|\\.|[_*].|\[[^]]*\]|(?P<digits>\.?[0#?][0#?,.]*|(?i:general))|.')


def shown(value: float, number_format: str) -> str:
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # Excel keeps 15 digits.
    texts, patterns, scale = _parsed(number_format)
    if abs(number.adjusted()) > 20:
        return f"{number:g}"
    sign, scaled = "-" * (number < 0), abs(number).scaleb(scale)
    if len(patterns) == 1:
        with localcontext(prec=100):  # A format may ask for 30 decimals.
            digits = format_decimal(scaled, patterns[0], "en", decimal_quantization=False)
        return (sign + digits.join(texts).strip()).replace("-+", "-")
    if not patterns or scaled != int(scaled) or "." in "".join(patterns):
        return f"{number:f}"
    # In `000-0000`, the digits fill the groups from the right.
    digits, text = str(int(scaled)).zfill("".join(patterns).count("0")), texts[-1]
    for pattern, before in zip(patterns[:0:-1], texts[-2:0:-1], strict=True):
        digits, text = digits[: -len(pattern)], before + digits[-len(pattern) :] + text
    return sign + (texts[0] + digits + text).strip()


@cache
def _parsed(number_format: str) -> tuple[list[str], list[str], int]:
    """The texts around the groups of digits, those groups, and the power of ten by which the format scales."""
    texts, patterns, scale = [""], [], 0
    matches = list(_TOKEN.finditer(number_format))
    tokens = [match[0] for match in matches]
    for token, match in zip(tokens, matches, strict=True):
        if token == ";":  # The later sections only mark negative numbers and zero.
            break
        if token in "/Ee@" or token.startswith(("[<", "[>", "[=")):  # A fraction, an exponent, text or a condition.
            return _parsed("0%" if tokens.count("%") > tokens.count(";") else "")
        if match["digits"]:
            scale -= 3 * (len(token) - len(token.rstrip(",")))
            patterns.append("#" if token.isalpha() else token.replace(",", "").replace("?", "#"))
            texts.append("")
        elif token[0] not in "_*[":
            scale += 2 * (token == "%")
            text = token.strip('"') if token[0] == '"' else token[-1]
            texts[-1] += "" if any(unicodedata.category(letter) == "Sc" for letter in text) else text
    return texts, patterns, scale
