"""What a request may say, and what a reply holds. A parameter that is not listed here never reaches a pipeline."""

import json
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, JsonValue, Tag, model_validator

from .limits import MAX_TEXTS

_MOST_TOKENS, _MOST_BEAMS, _MOST_TERMS, _MOST_STOPS, _MOST_EXAMPLES = 512, 8, 200, 16, 16
_COLDEST = 0.01
"""A lower temperature is greedy decoding."""
_NEUTRAL = {"temperature": 1, "top_k": 0, "top_p": 1, "typical_p": 1}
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
Penalty = Annotated[float, Field(ge=0.01, le=10)]
TopK = Annotated[int, Field(ge=0, le=1000)]
Stops = Annotated[list[Term], Field(max_length=_MOST_STOPS)]


def _as_text(value: dict[str, Any]) -> dict[str, Any]:
    json.dumps(value, ensure_ascii=False).encode()  # The same check as for `Text`.
    return value


JsonObject = Annotated[dict[str, JsonValue], AfterValidator(_as_text)]


def with_sampling(options: dict[str, Any], samples: bool = False) -> dict[str, Any]:
    """As in Text Generation Inference, a value that changes the distribution asks to sample from it."""
    samples = samples or any(options.get(name, value) != value for name, value in _NEUTRAL.items())
    if options.get("temperature", 1) < _COLDEST or options.get("do_sample") is False:
        return {name: value for name, value in options.items() if name not in _NEUTRAL} | {"do_sample": False}
    return {"do_sample": True, "num_beams": 1} | options if samples and "do_sample" not in options else options


def _idle(**bounds: Any) -> Any:
    return Field(None, exclude=True, description="Taken for the protocol's sake. It has no effect.", **bounds)


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Parameters(Closed):
    """One that is left out, or null, has the server's value."""

    max_new_tokens: Longest | None = None
    num_beams: Beams | None = None

    def options(self) -> dict[str, Any]:
        """As arguments of the pipeline."""
        return self.model_dump(exclude_none=True, by_alias=True)


class Decoding(Parameters):
    min_new_tokens: Shortest | None = None
    max_length: Longest | None = Field(None, ge=2)
    min_length: Shortest | None = None
    no_repeat_ngram_size: int | None = Field(None, ge=0, le=20)
    length_penalty: float | None = Field(None, ge=-10, le=10)
    early_stopping: bool | None = None
    repetition_penalty: Penalty | None = None
    coverage_penalty: float | None = Field(None, ge=0, le=100)
    force_p_gen: Share | None = None
    do_sample: bool | None = None
    temperature: float | None = Field(None, ge=0, le=10)
    top_k: TopK | None = None
    top_p: Share | None = None
    typical_p: float | None = Field(None, gt=0, le=1)
    seed: int | None = Field(None, ge=0, lt=2**32, description="For sampling. The request then runs alone.")
    prefix: str | None = Field(None, max_length=200)
    src_lang: Language | None = None
    tgt_lang: Language | None = None
    restore: bool | None = None
    verbatim: bool | None = None
    guard_names: bool | None = None
    guard_quotes: bool | None = None
    clean_up_tokenization_spaces: bool | None = _idle()
    truncation: Literal["do_not_truncate", "longest_first", "only_first", "only_second"] | bool | None = _idle()

    def options(self) -> dict[str, Any]:
        options = super().options()
        return with_sampling(options.pop("generate_parameters", {}) | options)


class Summarization(Decoding):
    generate_parameters: Decoding | None = Field(None, description="Where `InferenceClient` puts these.")


class Generation(Summarization):
    num_return_sequences: Beams | None = None
    stop: Stops | None = None
    details: bool | None = None
    return_full_text: Literal[False] | None = _idle()
    watermark: Literal[False] | None = _idle()
    decoder_input_details: Literal[False] | None = _idle()
    best_of: Literal[1] | None = _idle()
    top_n_tokens: Literal[0] | None = _idle()
    frequency_penalty: float | None = _idle(ge=0, le=0)


class Translating(Decoding):
    keep: list[Term] | None = Field(None, max_length=_MOST_TERMS, description="Added to the server's.")
    glossary: dict[Term, Term] | None = Field(None, max_length=_MOST_TERMS, description="Added to the server's.")
    markup: Literal["html", "markdown"] | None = None


class Translation(Translating):
    generate_parameters: Translating | None = Field(None, description="Where `InferenceClient` puts these.")


class Extraction(Parameters):
    record_schema: JsonObject | None = Field(
        None, alias="schema", description="A JSON Schema, for inputs without questions."
    )
    examples: list[JsonObject] | None = Field(
        None, max_length=_MOST_EXAMPLES, description="Each a `source` and its `record`."
    )
    language: Language | None = None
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


class ExtractionInput(Closed):
    """With a question, or for a schema's record without one. Then the text alone will do."""

    question: Text | None = None
    context: Text

    @model_validator(mode="before")
    @classmethod
    def _of_text(cls, given: Any) -> Any:
        return {"context": given} if isinstance(given, str) else given


class QuestionOnDocuments(Closed):
    question: Text
    documents: list[Text] = Field(max_length=MAX_TEXTS)


Row = TypeVar("Row")
Set = TypeVar("Set", bound=Parameters)


class Query(Closed, Generic[Row, Set]):
    inputs: Annotated[
        Annotated[Row, Tag(ONE)] | Annotated[list[Row], Field(max_length=MAX_TEXTS), Tag(MANY)],
        Discriminator(lambda inputs: MANY if isinstance(inputs, list) else ONE),
    ]
    parameters: Set | None = None
    hub_options: dict[Literal["wait_for_model", "use_cache"], bool] | None = _idle(alias="options")
    stream: bool | None = Field(None, description="For the task `generate`.")

    def rows(self) -> list[Any]:
        inputs = self.model_dump(include={"inputs"}, exclude_none=True)["inputs"]
        return inputs if isinstance(inputs, list) else [inputs]

    def options(self) -> dict[str, Any]:
        return self.parameters.options() if self.parameters else {}


class GenerationRequest(Query[Text, Generation]): ...


class TranslationRequest(Query[Text, Translation]): ...


class SummarizationRequest(Query[Text, Summarization]): ...


class ExtractionRequest(Query[ExtractionInput, Extraction]): ...


class AnsweringRequest(Query[QuestionOnDocuments, Decoding]): ...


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


class RecordResult(Result):
    record: dict[str, Any]
    spans: dict[str, tuple[int, int]]
    scores: dict[str, float]


class AnsweringResult(Result):
    answer_text: str
    citations: list[dict[str, Any]]


class Error(BaseModel):
    error: str
