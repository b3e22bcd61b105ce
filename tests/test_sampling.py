import copy
from itertools import islice

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import trainer

from atomcore import Lanes, Lever, LeverError, Sampler, Sampling, continuations, hook
from atomcore.model.replay import Replay


def written_into_zeros(x):
    total = torch.zeros(3, 3)
    total[0] += x[0]
    return total.index_add_(0, torch.tensor([2]), x[1:2])


AWKWARD = {
    "views": lambda x: (x.T[1:] * 2).unbind()[1][None].expand(2, -1) + 1,
    "in place": lambda x: F.relu((x + 1).mul_(x), inplace=True),
    "out": lambda x: torch.sin(x, out=torch.empty(3, 3)).sum(dim=0),
    "a constant written into": written_into_zeros,
    "several results": lambda x: torch.cat(x.sort(0)[:1]) + x.cummax(1).indices,
    "a tensor by name": lambda x: torch.ones(3, 3).clamp(max=x),
    "operators": lambda x: (~(x > 0)).__ior__(x < -1) * (1 - x) ** 2,
    "a branch": lambda x: x.exp() if x.sum() > 0 else -x,
    "a comparison": lambda x: x + torch.equal(x[0] > 0, x[1] > 0),
    "a shape that varies": lambda x: x[x > 1].sum() + x,
}


@pytest.mark.parametrize("function", AWKWARD.values(), ids=AWKWARD)
def test_a_replay_gives_the_functions_bits(function):
    calls = []
    replay = Replay(lambda inputs: calls.append(1) or {"y": function(inputs["x"])})
    with torch.inference_mode():
        for x in torch.randn(40, 3, 3, generator=torch.Generator().manual_seed(0)):
            assert torch.equal(replay({"x": x})["y"], function(x))
    assert len(calls) < 40


@pytest.mark.parametrize("recipe", ["control", "bare", "reply", "readout-fix", "lstm", "transformer"])
def test_replayed_lanes_end_where_the_hooks_take_them(recipe):
    def after_sampling():
        with model.frozen("generate"):
            lanes = Lanes(model)
            lanes.read([b"Bonjour", b"ab"])
            samplers = [Sampler(Sampling(temperature=1, seed=seed)) for seed in (1, 2)]
            return torch.tensor(list(islice(lanes.generate(samplers), 200))), lanes.state

    model = trainer(recipe, steps=3).model
    assert model.replayable
    replayed, model.replayable = after_sampling(), False
    torch.testing.assert_close(replayed, after_sampling(), rtol=0, atol=0)


def test_only_levers_that_say_so_themselves_are_replayed():
    class Counting(Lever):
        replayable, calls = True, 0

        @hook
        def decode(self):
            self.calls += 1

    class Heir(Counting):
        pass

    for name, calls in [("counting", 2), ("heir", 11)]:
        model = trainer("control", {f"levers.{name}": True}, [Counting, Heir]).model
        continuations(model, [b"a"], [Sampling()], 10)
        assert getattr(model.levers, name).calls == calls


def halving(self, logits):
    weight = torch.ones(1)
    logits = logits * weight
    weight *= 0.5
    return logits * weight


REFUSED = {
    "takes values out of torch": lambda self, logits: logits - logits.max().item(),
    "draws at random": lambda self, logits: logits + self.rand(256),
    "reshapes in place": lambda self, logits: (logits[0] + 1).unsqueeze_(0),
    "serves as a number": lambda self, logits: logits + torch.eye(256)[logits.argmax()],
    "changes a constant that was read": halving,
}


@pytest.mark.parametrize("problem", REFUSED)
def test_what_a_replay_would_get_wrong_is_refused_by_name(problem):
    kind = type("Hasty", (Lever,), {"replayable": True, "decode": hook(REFUSED[problem])})
    with pytest.raises(LeverError, match=f"hasty.*{problem}, so this cannot be `replayable`"):
        continuations(trainer("control", {"levers.hasty": True}, [kind]).model, [b"a"], [Sampling()], 3)


def test_a_sampler_may_keep_its_logits():
    model, kept = trainer().model, []
    with model.frozen("generate"):
        lanes = Lanes(model)
        lanes.read([b"a"])
        list(islice(lanes.generate([lambda logits: kept.append(logits) or len(kept)]), 4))
    assert len({logits.tobytes() for logits in kept}) == 4


def test_a_fork_goes_on_from_where_it_was_made():
    model = trainer(steps=3).model
    with model.frozen("generate"):
        lanes = Lanes(model)
        lanes.read([b"Bonjour"])
        ticks = lanes.generate([Sampler(Sampling())])
        list(islice(ticks, 5))
        fork = copy.copy(lanes)
        assert list(islice(ticks, 20)) == list(islice(fork.generate([Sampler(Sampling())]), 20))
        torch.testing.assert_close(fork.state, lanes.state, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("temperature", "top_k", "shares"), [(1, None, [1, 2, 4]), (0.5, 2, [0, 4, 16]), (0, 2, [0, 0, 1])]
)
def test_a_sampler_draws_from_the_softmax(temperature, top_k, shares):
    logits = np.full(256, -np.inf, np.float32)
    logits[:3] = np.log([1, 2, 4])
    choose = Sampler(Sampling(temperature=temperature, top_k=top_k))
    counts = np.bincount([choose(logits) for _ in range(4000)])
    np.testing.assert_allclose(counts / 4000, np.divide(shares, sum(shares)), atol=0.025)
