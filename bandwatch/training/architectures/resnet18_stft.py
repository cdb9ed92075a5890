"""ResNet-18 on the short-time Fourier transform."""

from bandwatch.training.images import image_architecture, resnet18

ARCHITECTURE = image_architecture(resnet18, learned=False)
