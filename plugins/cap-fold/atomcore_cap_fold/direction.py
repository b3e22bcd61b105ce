"""Do a model that reads forwards and one that reads backwards agree?"""

from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from atomcore import BYTES, InputError, Metric, Probe, Trained, sweep


class Direction(Probe):
    """Two runs that read in opposite directions each predict one held-out byte from the bytes on their side of it."""

    class Settings(Probe.Settings):
        other: str | None = Field(None, description="The run that reads the other way, by `data.reverse`.")
        context: int = Field(32, ge=1, description="Bytes that each run reads.")
        samples: int = Field(4096, ge=1, description="Bytes to predict, evenly spaced.")

    def objection(self) -> str | None:
        if self.settings.other is None:
            return "it needs a run that reads the other way: --set probes.direction.other=RUN"
        return None if len(self.corpus.held_out) > 2 * self.settings.context else "its held-out text is too short"

    def metrics(self) -> Mapping[str, Metric]:
        losses = dict.fromkeys(("forward_ce", "backward_ce"), Metric("lower", self.corpus.baselines.unigram_ce))
        return dict.fromkeys(("kl_forward", "kl_backward", "js", "agreement"), Metric()) | losses

    def measure(self, run: Trained) -> Mapping[str, float]:
        runs = sorted([run, Trained(self.settings.other, (), run.plugins)], key=lambda each: each.recipe.data.reverse)
        text, context = runs[0].corpus.held_out.bytes, self.settings.context
        opposite = runs[0].recipe.data.reverse != runs[1].recipe.data.reverse
        if not opposite or not np.array_equal(text[::-1], runs[1].corpus.held_out.bytes):
            raise InputError(f"{self.settings.other} must hold out the same text, with the opposite data.reverse")
        offsets = np.unique(np.linspace(context, len(text) - 1 - context, self.settings.samples).astype(np.int64))
        forward, backward = self._predictions(runs[0], offsets), self._predictions(runs[1], len(text) - 1 - offsets)
        true, middle = torch.from_numpy(text[offsets]).long(), torch.logaddexp(forward, backward) - np.log(2)
        return {
            "kl_forward": _divergence(forward, backward),
            "kl_backward": _divergence(backward, forward),
            "js": (_divergence(forward, middle) + _divergence(backward, middle)) / 2,
            "agreement": (forward.argmax(1) == backward.argmax(1)).double().mean().item(),
            "forward_ce": F.nll_loss(forward, true).item(),
            "backward_ce": F.nll_loss(backward, true).item(),
        }

    def _predictions(self, run: Trained, offsets: np.ndarray) -> Tensor:
        context, logits = self.settings.context, torch.empty(len(offsets), BYTES, dtype=torch.float64)
        with run.frozen() as model:
            for flow, _, lanes in sweep(model, run.corpus.held_out, offsets - context, context):
                logits[lanes] = flow.logits[-1].cpu()
        return logits.log_softmax(1)


def _divergence(one: Tensor, other: Tensor) -> float:
    return F.kl_div(other, one, reduction="batchmean", log_target=True).item()
