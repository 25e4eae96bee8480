"""The version of what `save_pretrained` writes."""

FORMAT_VERSION = 1


def check_format_version(version: int, what: str) -> None:
    """Refuse a file from a later release, whose weights or ids this code might misread."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {what} has format version {version}, and this release of pgn_hf reads up to {FORMAT_VERSION}. "
            "Upgrade pgn_hf to load it."
        )
