"""Specs of the hierarchical and learned models."""

from benchmark_core import ModelSpec
from v1bench_models import weight_files

SPECS: list[ModelSpec] = [
    ModelSpec(
        "alexnet",
        "v1bench_models.alexnet:alexnet",
        "torchvision's AlexNet, trained on ImageNet: ten layers, no response normalisation",
        citation="Krizhevsky (2014). One weird trick for parallelizing convolutional neural "
        "networks. arXiv:1404.5997.",
        terms="torchvision's weights, trained on ImageNet, whose terms of access may apply.",
        family="alexnet",
        layers="conv1 pool1 conv2 pool2 conv3 conv4 conv5 pool5 fc6 fc7".split(),  # noqa: SIM905
        downloads=[weight_files.ALEXNET],
        files=lambda params: [weight_files.alexnet_file(params.get("weights"))],
        grid={"size": (64, 128, 224)},
    ),
]
