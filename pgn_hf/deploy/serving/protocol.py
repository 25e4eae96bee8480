"""What a request may say, and what a reply holds. A parameter that is not listed here never reaches a pipeline."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from .limits import MAX_TEXTS

_MOST_TOKENS, _MOST_BEAMS, _MOST_TERMS = 512, 8, 200
ONE, MANY = "<one>", "<many>"
"""The two forms of `inputs`, as they stand in the place of an error."""

# A bound makes pydantic read the string, and so refuse half of a surrogate pair, which no tokenizer takes.
Text = Annotated[str, Field(min_length=0)]
Term = Annotated[str, Field(min_length=1, max_length=200)]
Language = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=20)]
Longest = Annotated[int, Field(ge=1, le=_MOST_TOKENS)]
Shortest = Annotated[int, Field(ge=0, le=_MOST_TOKENS)]
Beams = Annotated[int, Field(ge=1, le=_MOST_BEAMS)]
Share = Annotated[float, Field(ge=0, le=1)]


def _idle(**bounds: Any) -> Any:
    return Field(None, exclude=True, description="Taken for the protocol's sake. It has no effect.", **bounds)


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Parameters(_Closed):
    """One that is left out, or null, has the server's value."""

    max_new_tokens: Longest | None = None
    num_beams: Beams | None = None

    def options(self) -> dict[str, Any]:
        """As arguments of the pipeline."""
        return self.model_dump(exclude_none=True)


class Decoding(Parameters):
    min_new_tokens: Shortest | None = None
    max_length: Longest | None = Field(None, ge=2)
    min_length: Shortest | None = None
    no_repeat_ngram_size: int | None = Field(None, ge=0, le=20)
    length_penalty: float | None = Field(None, ge=-10, le=10)
    early_stopping: bool | None = None
    repetition_penalty: float | None = Field(None, ge=0.01, le=10)
    coverage_penalty: float | None = Field(None, ge=0, le=100)
    force_p_gen: Share | None = None
    do_sample: bool | None = None
    temperature: float | None = Field(None, ge=0.01, le=10)
    top_k: int | None = Field(None, ge=0, le=1000)
    top_p: Share | None = None
    seed: int | None = Field(None, ge=0, lt=2**32, description="For sampling. The request then runs alone.")


class Writing(Decoding):
    prefix: str | None = Field(None, max_length=200)
    src_lang: Language | None = None
    tgt_lang: Language | None = None
    restore: bool | None = None
    verbatim: bool | None = None
    guard_names: bool | None = None
    guard_quotes: bool | None = None
    generate_parameters: Decoding | None = Field(None, description="Where `InferenceClient` puts these.")
    clean_up_tokenization_spaces: bool | None = _idle()
    truncation: Literal["do_not_truncate", "longest_first", "only_first", "only_second"] | bool | None = _idle()

    def options(self) -> dict[str, Any]:
        options = super().options()
        return options.pop("generate_parameters", {}) | options


class Generation(Writing):
    num_return_sequences: Beams | None = None
    return_full_text: Literal[False] | None = _idle()


class Translation(Writing):
    keep: list[Term] | None = Field(None, max_length=_MOST_TERMS, description="Added to the server's.")
    glossary: dict[Term, Term] | None = Field(None, max_length=_MOST_TERMS, description="Added to the server's.")
    markup: Literal["html", "markdown"] | None = None


class Extraction(Parameters):
    threshold: Share | None = None
    handle_impossible_answer: bool | None = Field(None, exclude=True, description="False is a `threshold` of 0.")
    max_answer_len: Longest | None = Field(None, exclude=True, description="The same as `max_new_tokens`.")
    top_k: int | None = Field(None, ge=1, le=1000, exclude=True, description="Above 1, the one answer is in a list.")
    align_to_words: bool | None = _idle()
    doc_stride: int | None = _idle(ge=0, le=100_000)
    max_question_len: int | None = _idle(ge=1, le=100_000)
    max_seq_len: int | None = _idle(ge=1, le=100_000)

    def options(self) -> dict[str, Any]:
        always = {"threshold": 0.0} if self.handle_impossible_answer is False else {}
        return always | ({"max_new_tokens": self.max_answer_len} if self.max_answer_len else {}) | super().options()


class Question(_Closed):
    question: Text
    context: Text


Row = TypeVar("Row")
Set = TypeVar("Set", bound=Parameters)


class _Query(_Closed, Generic[Row, Set]):
    inputs: Annotated[
        Annotated[Row, Tag(ONE)] | Annotated[list[Row], Field(max_length=MAX_TEXTS), Tag(MANY)],
        Discriminator(lambda inputs: MANY if isinstance(inputs, list) else ONE),
    ]
    parameters: Set | None = None
    options: dict[Literal["wait_for_model", "use_cache"], bool] | None = _idle()
    stream: Literal[False] | None = _idle()


class GenerationRequest(_Query[Text, Generation]): ...


class TranslationRequest(_Query[Text, Translation]): ...


class SummarizationRequest(_Query[Text, Writing]): ...


class ExtractionRequest(_Query[Question, Extraction]): ...


class ResultNote(BaseModel):
    kind: str
    message: str
    span: tuple[int, int] | None


class Result(BaseModel):
    notes: list[ResultNote]


class GenerationResult(Result):
    generated_text: str


class TranslationResult(Result):
    translation_text: str


class Support(BaseModel):
    span: tuple[int, int]
    sources: list[tuple[int, int]]


class SummarizationResult(Result):
    summary_text: str
    support: list[Support]


class ExtractionResult(Result):
    answer: str | None
    start: int | None
    end: int | None
    score: float


class Error(BaseModel):
    error: str
