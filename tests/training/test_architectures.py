import numpy as np
import onnx
import pytest
import torch

from bandwatch.analysis import classify, preprocess
from bandwatch.blocks import FrameBlock
from bandwatch.dsp.framing import Framing
from bandwatch.errors import BandwatchError
from bandwatch.messaging.features_codec import decode_features, encode_features
from bandwatch.messaging.topics import MAX_RECORD_BYTES
from bandwatch.models.model import Model
from bandwatch.training.architectures import architecture_named
from bandwatch.training.bounds import bounded
from bandwatch.training.costs import count_flops
from bandwatch.training.images import convolution
from bandwatch.training.network import Shape
from benchmarks.architectures import (
    IQ_ARCHITECTURES,
    LEARNED,
    probabilities_in,
    random_case,
    short_run,
)


def test_the_registry_holds_every_architecture_of_the_papers():
    papers = "dae conv5 resnet18-ct resnet18-stft vgg16-ct vgg16-stft lstm cnn cldnn vgg rn"
    assert set(IQ_ARCHITECTURES) >= {"compact", *papers.split()}
    with pytest.raises(BandwatchError, match=r"no architecture 'resnet'.*resnet18-ct"):
        architecture_named("resnet")


THE_LARGEST_SLOW = [
    pytest.param(name, marks=[pytest.mark.slow] * name.startswith("vgg16"))
    for name in IQ_ARCHITECTURES
]


@pytest.mark.parametrize(
    ("name", "published"), [("dae", 14_637), ("conv5", 5_067_019), ("lstm", 200_075)]
)
def test_parameter_counts_are_the_papers(name, published):
    architecture = architecture_named(name)
    network = architecture.build(Shape(2, 128, 11), architecture.paper)
    assert sum(p.numel() for p in network.parameters() if p.requires_grad) == published


@pytest.mark.parametrize("name", THE_LARGEST_SLOW)
def test_it_learns(name):
    """The image networks get short frames, which cost a sixteenth; the benchmarks give them 128."""
    assert short_run(name, 32 if architecture_named(name).makes_images else 128) > LEARNED


@pytest.mark.parametrize("length", [128, 1024])
@pytest.mark.parametrize("name", THE_LARGEST_SLOW)
def test_its_bundle_answers_as_pytorch_does_through_the_records(name, length):
    bundle, block, expected = random_case(name, length, 2)
    model = Model(bundle, "float32")
    records = map(encode_features, preprocess(block, model))
    results = [result for r in records for result in classify(decode_features(r), model)]
    assert np.ptp(expected, axis=0).max() > 0.1
    np.testing.assert_allclose(probabilities_in(results), expected, atol=1e-4)


def test_a_block_of_image_features_is_cut_into_records_that_kafka_takes():
    bundle, block, _ = random_case("resnet18-ct", 1024, 2)
    block = FrameBlock(block.stream, 0, block.data * 21, 1024)
    found = preprocess(block, Model(bundle))
    assert sum(features.inputs.nbytes for features in found) > MAX_RECORD_BYTES
    assert max(len(encode_features(features)) for features in found) < MAX_RECORD_BYTES / 3
    starts_s = [emission.start_s for features in found for emission in features.emissions]
    np.testing.assert_allclose(starts_s, np.arange(42) * 1024e-6)


def test_large_features_get_fewer_frames():
    images = architecture_named("vgg16-stft")
    assert bounded(Framing(128), images) == Framing(128)
    assert bounded(Framing(1024), architecture_named("dae")) == Framing(1024)
    assert bounded(Framing(1024, 6, ((1, 16),)), images).scales == ((1, 3),)
    assert bounded(Framing(1024), images).frame_count == 3
    with pytest.raises(BandwatchError, match="too long"):
        bounded(Framing(2048), images)


def test_the_dae_exports_plain_lstm_nodes_whose_flops_are_counted():
    graph = random_case("dae", 128, 2)[0].graphs["frame.onnx"]
    kinds = [node.op_type for node in onnx.load_from_string(graph).graph.node]
    assert (kinds.count("LSTM"), kinds.count("Mul")) == (2, 0)
    lstm, head = 128 * 4 * 32 * (2 + 32 + 32 + 32), 32 * 32 + 32 * 16 + 16 * 3
    assert count_flops(graph) == 2 * (lstm + head)


def test_flops_of_convolutions_agree_with_pytorchs_counter():
    from torch.utils.flop_counter import FlopCounterMode

    architecture = architecture_named("compact")
    network = architecture.build(Shape(2, 128, 3), architecture.best).eval()
    with FlopCounterMode(display=False) as counter:
        network(torch.ones(1, 2, 128))
    graph = random_case("compact", 128, 2)[0].graphs["frame.onnx"]
    assert count_flops(graph) == counter.get_total_flops()


def test_the_dae_masks_a_tenth_of_its_input_in_training_only():
    architecture = architecture_named("dae")
    network = architecture.build(Shape(2, 128, 3), architecture.paper)
    seen, states = [], network.body.states
    network.body.states = lambda features: seen.append(features) or states(features)
    network.training_pass(torch.ones(50, 2, 128))[2].backward()
    network.eval()(torch.ones(2, 2, 128))
    assert [(batch == 0).float().mean() for batch in seen] == pytest.approx([0.1, 0], abs=0.015)
    assert network.decoder.weight.grad.abs().min() > 0


@pytest.mark.parametrize("size", [(1, 1), (1, 6), (6, 1), (2, 2)])
def test_a_thin_map_is_convolved_alike_in_training(size):
    layer, image = convolution(3, 4, 3, 2)[0], torch.randn(2, 3, *size)
    torch.testing.assert_close(layer.train()(image), layer.eval()(image))
