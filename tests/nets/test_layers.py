import pytest
import torch

import distac
from distac.nets.flat import Flat
from distac.nets.layers import ACTIVATIONS, Dense
from tests import toys


def outputs_and_gradients(function, dense, x):
    outputs = function(x)
    weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    return [outputs, *torch.autograd.grad((outputs * weights).sum() + function(2 * x).sum(), [x, *dense.parameters()])]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("rows", "hidden", "outputs"), [(5, [7, 3], 2), (1, [4], None), (0, [4], 1), (3, [], 1), (99, [256, 200], 3)]
)
def test_the_fused_stack_equals_its_definition(activation, rows, hidden, outputs):
    torch.manual_seed(0)
    dense, x = Dense(6, hidden, activation, outputs), torch.randn(rows, 12)[:, ::2].requires_grad_()
    dense(x)
    Flat({"all": dense.parameters()}).weights.mul_(1.5)  # they move, and change
    expected = outputs_and_gradients(dense.plain, dense, x)
    torch.testing.assert_close(outputs_and_gradients(dense, dense, x), expected, rtol=1e-3, atol=1e-3)
    with torch.no_grad():
        torch.testing.assert_close(dense(x), expected[0], rtol=1e-4, atol=1e-4)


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
    for function in (dense, dense.plain):
        errors = [
            (a - b).norm() / b.norm() for a, b in zip(outputs_and_gradients(function, dense, x), exact, strict=True)
        ]
        assert 1e-4 < max(errors) < 0.02


@needs_bfloat16
def test_images_are_learned_in_bfloat16(train):
    from gymnasium import spaces

    def make():
        return toys.Cue(spaces.Box(0, 255, (12, 12, 3), "uint8"))

    run = train("a2c", make, steps=3000, envs_per_worker=8, precision="bfloat16")
    assert distac.evaluate(run, make).mean_return == 1
