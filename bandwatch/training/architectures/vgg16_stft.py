"""VGG-16 on the short-time Fourier transform."""

from bandwatch.training.images import image_architecture, vgg16

ARCHITECTURE = image_architecture(vgg16, learned=False)
