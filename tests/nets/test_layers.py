import pytest
import torch

import distac
from distac.nets.layers import Dense
from distac.tapes.tape import Tape
from tests import toys


def outputs_and_gradients(function, dense, x):
    outputs = function(x)
    weights = torch.linspace(-1, 2, outputs.numel()).view_as(outputs)
    return [outputs, *torch.autograd.grad((outputs * weights).sum() + function(2 * x).sum(), [x, *dense.parameters()])]


needs_bfloat16 = pytest.mark.skipif(
    not (torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()),
    reason="this processor has no bfloat16",
)


@needs_bfloat16
def test_bfloat16_is_near_float32_and_not_the_same():
    torch.manual_seed(0)
    dense, x = Dense(256, [256], "tanh", 2), torch.randn(99, 256, requires_grad=True)
    exact = outputs_and_gradients(dense, dense, x)
    dense.low_precision = True
    tape = Tape("dense", lambda _: outputs_and_gradients(dense, dense, x), [])
    tape.play()
    for rounded in (outputs_and_gradients(dense, dense, x), tape.result):
        assert 1e-4 < max((a - b).norm() / b.norm() for a, b in zip(rounded, exact, strict=True)) < 0.02


@needs_bfloat16
def test_images_are_learned_in_bfloat16(train):
    from gymnasium import spaces

    def make():
        return toys.Cue(spaces.Box(0, 255, (12, 12, 3), "uint8"))

    run = train("a2c", make, steps=3000, envs_per_worker=8, precision="bfloat16")
    assert distac.evaluate(run, make).mean_return == 1
