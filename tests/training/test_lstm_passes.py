import pytest
import torch

from bandwatch.training.lstm_passes import GROUP_FRAMES, lstm_states


@pytest.mark.parametrize(
    ("channels", "units", "count"), [(2, 32, GROUP_FRAMES + 5), (1, 64, 1), (7, 32, 6)]
)
def test_states_and_gradients_are_pytorchs(channels, units, count):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(channels, units, 2)
    inputs = (3 * torch.randn(20, count, channels)).requires_grad_()
    weights = torch.randn(20, count, units)

    def with_gradients(states):
        return states, *torch.autograd.grad((states * weights).sum(), [inputs, *lstm.parameters()])

    ours, theirs = with_gradients(lstm_states(lstm, inputs)), with_gradients(lstm(inputs)[0])
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_dropout_falls_between_layers_in_training_only():
    torch.manual_seed(0)
    lstm, inputs = torch.nn.LSTM(2, 32, 2, dropout=0.5), torch.randn(9, 4, 2)
    assert not torch.allclose(lstm_states(lstm, inputs), lstm_states(lstm, inputs), atol=1e-3)
    torch.testing.assert_close(lstm_states(lstm.eval(), inputs), lstm(inputs)[0])
