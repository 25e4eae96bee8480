"""A repo on the Hub: whether a model may go there, and the upload."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from huggingface_hub import HfApi
from huggingface_hub.errors import HFValidationError, RevisionNotFoundError
from huggingface_hub.utils import httpx

from ..loading.damage import MODEL_FILES
from ..modeling.backbones import backbone_config
from ..modeling.configuration_lstm import LstmSeq2SeqConfig
from .output_dir import RESULT_FILES, matching

_FLAGS = ("hub_model_id", "hub_token", "hub_private_repo", "hub_revision", "hub_strategy", "hub_always_push")
_ERRORS = (httpx.HTTPError, HFValidationError, OSError)
_FIX = "Check `hub_model_id` and the network, and log in with `hf auth login` and a token that may write."


@dataclass
class HubRepo:
    """`private` is None where the user chose neither. Such a repo must be private to get `has_users_words`."""

    repo_id: str
    private: bool | None
    revision: str | None
    overwrite: bool
    api: HfApi = field(repr=False)
    has_users_words: bool = False

    @classmethod
    def of(cls, settings: dict[str, Any], overwrite: bool) -> Self:
        """`settings` are Trainer's."""
        name = settings.get("hub_model_id") or Path(settings["output_dir"]).absolute().name
        api = HfApi(token=settings.get("hub_token"))
        return cls(name, settings.get("hub_private_repo"), settings.get("hub_revision"), overwrite, api)

    def create(self) -> None:
        """Before training, so that a bad name or token costs no run. This adds the user's name to a bare `repo_id`."""
        private = True if self.has_users_words and self.private is None else self.private
        with _explained(f"Cannot create {self.repo_id} on the Hub. {_FIX}"):
            self.repo_id = self.api.create_repo(self.repo_id, private=private, exist_ok=True).repo_id

    def check(self, files: Iterable[str] = ()) -> None:
        """Refuse a push that would publish the user's words, or replace `files` or a model, unasked."""
        with _explained(f"Cannot look up {self.repo_id} on the Hub. {_FIX}"):
            repo = self.repo_id if "/" in self.repo_id else self.api.get_full_repo_name(self.repo_id)
            exists = self.api.repo_exists(repo)
            is_private = self.api.model_info(repo).private if exists else self.private
            present = []
            with suppress(RevisionNotFoundError):  # A new branch replaces nothing.
                present = self.api.list_repo_files(repo, revision=self.revision) if exists else []
        fix = "Make it private on the Hub, or choose another `hub_model_id` and set `hub_private_repo` to true."
        if self.private and not is_private:
            raise ValueError(f"{repo} exists and is public, which `hub_private_repo` can't change. {fix}")
        if self.has_users_words and self.private is None and not is_private:
            raise ValueError(
                f"This model's vocabulary is made of the words of its training data, and anyone could read {repo}. "
                f"{fix} To publish those words, set `hub_private_repo` to false."
            )
        if (replaced := matching(present, (*RESULT_FILES, *files))) and not self.overwrite:
            raise FileExistsError(
                f"{repo} on the Hub has {', '.join(replaced[:3])}, which this push would replace. "
                "Choose another `hub_model_id` or `hub_revision`, or give `overwrite`."
            )

    def upload(self, folder: Path, files: list[str]) -> None:
        """Only the named files go: the folder also has checkpoints, and whatever the user keeps there."""
        fix = f"The model is safe in {folder}. To try again, repeat the command with `resume`."
        with _explained(f"The upload to {self.repo_id} failed. {fix}"):
            self.check(files)  # The repo may have changed during the training.
            if self.revision is not None:
                self.api.create_branch(self.repo_id, branch=self.revision, exist_ok=True)
            present = self.api.list_repo_files(self.repo_id, revision=self.revision)
            self.api.upload_folder(
                repo_id=self.repo_id,
                folder_path=folder,
                allow_patterns=files,
                delete_patterns=matching(present, MODEL_FILES),  # They would be loaded with the new ones.
                revision=self.revision,
                commit_message="Upload the trained model and its card",
            )


def take_repo(given: dict[str, Any], overwrite: bool) -> HubRepo | None:
    """Take the Hub's settings out of Trainer's. It would push a card of its own, and pickle the token."""
    settings = {name: given.pop(name) for name in _FLAGS if name in given}
    if not given.pop("push_to_hub", False):
        if overwrite:
            raise ValueError("`overwrite` goes with `push_to_hub`. For a folder, give `overwrite_output_dir`.")
        if settings:
            raise ValueError(f"`{next(iter(settings))}` goes with `push_to_hub`.")
        return None
    if settings.get("hub_strategy", "end") != "end" or settings.get("hub_always_push"):
        raise ValueError("`push_to_hub` uploads once, at the end. Drop `hub_strategy` and `hub_always_push`.")
    return HubRepo.of(given | settings, overwrite)


def has_users_words(model: Any, tokenizer: Any) -> bool:
    """Whether the vocabulary was made from data, as `build_word_tokenizer` makes one. `tokenizer` may be None."""
    settings = getattr(getattr(tokenizer, "backbone_tokenizer", tokenizer), "init_kwargs", {})
    return "segment" in settings or backbone_config(model).model_type == LstmSeq2SeqConfig.model_type


def is_public_dataset(name: str) -> bool:
    """Asked with no token, the Hub knows only the data sets that anyone can see."""
    with suppress(*_ERRORS):
        return not Path(name).exists() and HfApi().repo_exists(name, repo_type="dataset", token=False)
    return False


@contextmanager
def _explained(message: str) -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        raise OSError(f"{message} ({' '.join(str(error).split())})") from error
