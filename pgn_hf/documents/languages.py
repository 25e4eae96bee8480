"""A model's language code, as files spell it."""

from babel.core import get_global, parse_locale


def language_parts(code: str) -> list[str]:
    """The language, then any script and territory: `deu_Latn` gives `["de"]`, and `pt-br` gives `["pt", "BR"]`."""
    try:
        language, territory, script, *_ = parse_locale(code.strip("_<>").replace("-", "_"))
    except ValueError:
        raise ValueError(f"{code!r} is not a language code. Examples are de, pt_BR and zh-Hans.") from None
    language = get_global("language_aliases").get(language, language).partition("_")[0]
    if language != "zh" and script in get_global("likely_subtags").get(language, "").split("_"):
        script = None
    # mBART's XX stands for no territory.
    return [part for part in (language, script, territory) if part and part != "XX"]
