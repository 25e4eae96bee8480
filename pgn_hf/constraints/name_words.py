"""The few words whose capital, or lack of one, misleads the rule for names."""


def _listed(words: str) -> tuple[str, ...]:
    return tuple(word.replace("_", " ") for word in words.split())


OPENERS = _listed("""
    A About According Across After Against All Almost Along Already Also Although Among An And Another Any Around As At
    Authorities Based Because Before Being Besides Between Born Both But By Can Critics Currently Despite During Each
    Earlier Eight Either Even Eventually Every Experts Few Finally First Five Following For Former Four From Further
    Half Having He Her Here His How However Hundreds If In Initially Instead Is It Its Just Known Last Later Less Like
    Located Many Meanwhile Millions More Most Much Nearly Neither Next Nine No None Not Now Of Officials On Once One
    Only Or Originally Other Others Our Over People Police Previously Recently Researchers Scientists Second Seven
    Several She Since Six So Some Still Such Ten That The Their Then There These They This Those Though Thousands Three
    Through Throughout Thus To Today Together Two Under Unless Unlike Until Up Using We What When Where Whether Which
    While Who Why With Within Without Yesterday Yet You Your
""")
"""English words that start sentences and are no names. Any other language draws on the words of its source."""

TITLES = _listed("""
    President Vice_President Prime_Minister Minister Chancellor Secretary Senator Governor Mayor Ambassador Judge King
    Queen Prince Princess Pope Bishop Captain Professor Chairman Chairwoman Chief_Executive CEO Director Manager Coach
    Dr Mr Mrs Ms Sir Lord Lady Präsident Präsidentin Kanzler Kanzlerin Ministerin Herr Frau
""")
"""A new name may follow these, so `President Barack Obama` allows `President Obama`."""

LINKS = _listed("of_the of de_la de del da di du van_der van von bin")
"""Where the source has one of these between two words with capitals, they are one name: `Bank of England`."""
