import pytest
import torch

from bandwatch.training.soap import MAX_SIDE, Soap


def error_after(optimiser_class, outputs):
    """Of a least-squares fit whose inputs are stretched 100-fold along slanted axes."""
    torch.manual_seed(0)
    mixing = torch.logspace(-2, 0, 12)[:, None] * torch.linalg.qr(torch.randn(12, 12))[0]
    truth, layer = torch.randn(outputs, 12), torch.nn.Linear(12, outputs)
    rate = torch.tensor(0.1)
    optimiser = optimiser_class([{"params": layer.parameters()}], lr=rate, weight_decay=0)
    for _ in range(150):
        inputs = torch.randn(128, 12) @ mixing
        optimiser.zero_grad()
        (layer(inputs) - inputs @ truth.T).square().mean().backward()
        optimiser.step()
        rate *= 0.99
    return (layer.weight - truth).square().mean().item()


@pytest.mark.parametrize("outputs", [5, MAX_SIDE + 1])
def test_it_finds_what_adam_is_slow_to(outputs):
    assert error_after(Soap, outputs) < error_after(torch.optim.AdamW, outputs) / 5
