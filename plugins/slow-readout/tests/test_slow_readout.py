from collections import Counter

import pytest
import torch
from support import SET_SMALL, block_of, cli, next_flow, run, trainer

import atomcore
from atomcore.training.loss import training_loss
from atomcore_slow_readout.standardiser import Standardiser


def head(steps=0, **settings):
    return trainer("slow-readout", {"levers.slow_readout": settings}, steps=steps)


def reached(made, loss):
    loss.backward()
    names = [name for name, p in made.model.named_parameters() if p.grad is not None and p.grad.any()]
    return {name.removeprefix("levers.slow_readout.").split(".")[0] for name in names}


@pytest.mark.parametrize(("train_trunk", "expected"), [(False, {"readout"}), (True, {"readout", "trunk"})])
def test_the_term_passes_gradients_no_further_than_it_should(train_trunk, expected):
    made = head(2, train_trunk=train_trunk, memory_loss=0.1)
    assert reached(made, next_flow(made).terms["slow_readout"].square().sum()) == expected


def test_the_memory_loss_reaches_the_trunk_and_its_heads_alone():
    made = head(3, memory_loss=0.1)
    loss = training_loss(next_flow(made), made.model.hooks).parts["slow_readout.memory"]
    assert reached(made, loss) == {"trunk", "memory"}


def test_under_mix_the_first_logits_are_unchanged_and_the_rest_of_the_model_gets_the_same_step():
    assert torch.equal(next_flow(head(ahat="mix")).logits, next_flow(trainer("spectrum")).logits)
    with_head, without = (
        made.weights.take().tensors for made in (head(1, ahat="mix", memory_loss=9), trainer("spectrum", steps=1))
    )
    assert all(torch.equal(with_head[name], value) for name, value in without.items())


def test_exclude_changes_the_fingerprint_alone():
    with_head, without = next_flow(head()).terms, next_flow(trainer("spectrum")).terms
    assert [name for name in without if not torch.equal(with_head[name], without[name])] == ["fingerprint"]


@pytest.mark.parametrize("target", ["bag", "byte"])
def test_memory_targets_match_a_naive_count(target):
    text, lag, model = (
        b"abracadabra, said the hatter",
        6,
        head(memory_loss=1, memory_lags=[6], memory_target=target).model,
    )
    flow, lever, losses = model(block_of(text, resets=[(12, 0)]), {}), model.levers.slow_readout, []
    surprises = -lever.memory["6"](flow.feature("trunk"))[:, 0].log_softmax(-1)
    lags = range(lag // 2, lag) if target == "bag" else [lag]
    for tick in range(len(text)):
        if tick - max(lags) >= (12 if tick >= 12 else 0):
            counts = Counter(text[tick - back] for back in lags)
            losses.append(sum(count / len(lags) * surprises[tick, byte] for byte, count in counts.items()))
    torch.testing.assert_close(lever.aux_losses(flow.block, flow)["memory"], torch.stack(losses).mean())


def test_statistics_move_only_in_a_training_step():
    made = head(1)
    before = made.weights.take().digest()
    for phase in ("train", "evaluate", "generate"):
        next_flow(made, phase).end()
    assert made.weights.take().digest() == before
    assert made.model.levers.slow_readout.standardiser.mean.any()


def test_statistics_are_cumulative_and_then_exponential():
    statistics, seen = Standardiser(3), torch.randn(2000, 2, 3, generator=torch.Generator().manual_seed(0)).cumsum(0)
    for part in seen.split(100):
        statistics.update(part)
    torch.testing.assert_close(statistics.mean, seen.mean((0, 1)))
    torch.testing.assert_close(statistics.variance, seen.var((0, 1), correction=0), rtol=1e-4, atol=0)
    for _ in range(2):
        statistics.update(torch.zeros(100, 2, 3))
    torch.testing.assert_close(statistics.mean, 0.95**2 * seen.mean((0, 1)))
    statistics.variance.zero_()
    torch.testing.assert_close(statistics(statistics.mean + 1), torch.full([3], 100.0), rtol=1e-3, atol=0)


def test_branches_pass_the_head_on_make_it_afresh_or_drop_it():
    def branch(parent, recipe):
        tensors = atomcore.Trained(run(recipe, {"train.steps": 0}, parent=parent).run).weights.take().tensors
        return {name.removeprefix("levers.slow_readout."): value for name, value in tensors.items() if "slow_" in name}

    run("slow-readout", out="with")
    run("spectrum", out="without")
    passed_on = branch("with", "slow-memory")
    assert (
        passed_on["readout.weight"].any() and passed_on["standardiser.ticks"] == 96 and "memory.16.weight" in passed_on
    )
    assert not branch("without", "slow-readout")["readout.weight"].any()
    assert branch("with", "spectrum") == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("control --set levers.slow_readout=on", "slow_readout requires 'slow'"),
        ("slow-readout --set levers.leak_spectrum.min=0.3", "slow_readout requires 'slow'"),
        ("slow-readout --set levers.slow_readout.modes=[3,16]", "16 is out of range"),
        ("slow-memory --set levers.slow_readout.memory_lags=[0]", "memory_lags.0: must be greater than 0"),
        ("--from parent --set levers.slow_readout.rank=8", "another shape: levers.slow_readout.trunk.weight"),
    ],
)
def test_bad_input_exits_2(arguments, message):
    run("slow-readout", out="parent")
    done = cli("run", *arguments.split(), *SET_SMALL)
    assert done.status == 2 and message in done.err
