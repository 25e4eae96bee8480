"""Coverage that starts late, once the attention has learned where to look."""

from typing import Any

from transformers import PreTrainedConfig, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..modeling.configuration_lstm import LstmSeq2SeqConfig


def set_coverage(config: PreTrainedConfig, weight: float) -> None:
    """Weigh the coverage loss. An LSTM's attention reads coverage from then on, even if the loss is later dropped."""
    config.coverage_weight = weight
    if weight and isinstance(config.backbone_config, LstmSeq2SeqConfig):
        config.backbone_config.coverage = True


class LateCoverageCallback(TrainerCallback):
    """Train without coverage for the share `start` of the steps.

    No validation runs until then, so that the checkpoint that is kept as the best has had coverage.
    """

    def __init__(self, config: PreTrainedConfig, start: float) -> None:
        self.config, self.start, self.weight = config, start, config.coverage_weight

    def on_train_begin(self, *_args: Any, **kwargs: Any) -> None:
        weights = kwargs["model"].named_parameters()
        self.is_new = not any(weight.any() for name, weight in weights if name.endswith("coverage_vector"))

    def on_step_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        has_started = state.global_step >= self._first_step(state)
        self.config.coverage_weight = self.weight if has_started else 0.0
        backbone = self.config.backbone_config
        # An input that has been trained already must stay. One that is still zero would only cost time.
        if isinstance(backbone, LstmSeq2SeqConfig) and self.is_new:
            backbone.coverage = has_started

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        if state.global_step <= self._first_step(state):
            control.should_evaluate = False

    on_epoch_end = on_step_end

    def _first_step(self, state: TrainerState) -> int:
        return int(self.start * state.max_steps)
