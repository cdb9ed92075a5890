"""CONV-5 as its authors' code has it: ResNet's opening and two basic blocks, on raw I and Q."""

from torch import nn

from bandwatch.training.images import BasicBlock, shrinking_stem
from bandwatch.training.layers import AsImage, ChannelsLast, dense, global_mean
from bandwatch.training.network import Architecture, Network, Shape
from bandwatch.training.recipe import Recipe, tuned


def build(shape: Shape, recipe: Recipe) -> Network:
    body = nn.Sequential(
        AsImage(),
        shrinking_stem(1, 256),
        ChannelsLast(),
        BasicBlock(256, 256, 2),
        BasicBlock(256, 512, 2),
        global_mean(),
    )
    return Network(body, 512, dense(512, 256, shape.classes, dropout=recipe.dropout))


ARCHITECTURE = Architecture(
    build, "iq", paper=Recipe(20, 512, 1e-3), best=tuned(60, 2e-3), is_large=True
)
