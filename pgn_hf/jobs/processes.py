"""The processes that `torchrun` or `accelerate launch` starts, and the JSON messages between them."""

import json
import os
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist

# One may wait for hours while another works. A process that dies closes its connections, which is noticed at once.
_PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class Processes:
    """This one is `number` of `count`. By default it is alone."""

    number: int = 0
    count: int = 1
    _group: Any = None

    def own_device(self) -> str | None:
        """This process's GPU, if there are several processes."""
        if self.count == 1 or (accelerator := torch.accelerator.current_accelerator(check_available=True)) is None:
            return None
        return f"{accelerator.type}:{int(os.environ['LOCAL_RANK']) % torch.accelerator.device_count()}"

    def send(self, message: object, other: int) -> None:
        data = torch.frombuffer(bytearray(json.dumps(message).encode()), dtype=torch.uint8)
        _exchange(self._group.send, torch.tensor([len(data)]), other)
        _exchange(self._group.send, data, other)

    def receive(self, other: int) -> Any:
        size = _exchange(self._group.recv, torch.zeros(1, dtype=torch.long), other)
        data = _exchange(self._group.recv, torch.empty(int(size), dtype=torch.uint8), other)
        return json.loads(data.numpy().tobytes())


@cache
def launched() -> Processes:
    """Waits for all that the launcher has started, if there is one."""
    if "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Processes()
    store, number, count = next(dist.rendezvous("env://"))
    store = dist.PrefixStore(f"pgn_hf/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
    # Not the default group: where that exists, models and pipelines take themselves for sharded.
    return Processes(number, count, dist.ProcessGroupGloo(store, number, count, _PATIENCE))


def _exchange(operation: Any, tensor: torch.Tensor, other: int) -> torch.Tensor:
    try:
        operation([tensor], other, 0).wait()
    except RuntimeError:
        raise ConnectionError(f"Process {other} has stopped. Its own message says why.") from None
    return tensor
