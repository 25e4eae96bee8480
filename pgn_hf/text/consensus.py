"""Chooses among a model's answers to one question, by minimum Bayes risk. Nothing here knows a model."""

from collections.abc import Sequence

from .words import words

_TEMPERATURE = 2
"""A small chat model is far surer of its likeliest answer than it has reason to be."""
_ECHO = 0.5
"""What counts for an answer with only the question's words. It can be right, as for "Is it red or blue?"."""


def consensus(question: str, answers: Sequence[str], probabilities: Sequence[float]) -> int:
    """The number of the answer that shares most words with all of them, weighted by how likely and how new each is."""
    asked, *bags = ({word for word in words(text.casefold()) if word[0].isalnum()} for text in (question, *answers))
    bags = [bag or {answer} for bag, answer in zip(bags, answers, strict=True)]
    weights = [
        probability ** (1 / _TEMPERATURE) * (_ECHO + len(bag - asked) / len(bag))
        for bag, probability in zip(bags, probabilities, strict=True)
    ]
    agreement = [
        sum(weight * len(bag & other) / (len(bag) + len(other)) for other, weight in zip(bags, weights, strict=True))
        for bag in bags
    ]
    return agreement.index(max(agreement))
