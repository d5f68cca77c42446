"""Specs of the hierarchical and learned models."""

from benchmark_core import ModelSpec
from v1bench_models import huggingface_files, weight_files
from v1bench_models.weight_files import DBN, LCA, trained_file

PINTO = (
    "Pinto, Cox & DiCarlo (2008). Why is real-world visual object recognition hard? "
    "PLoS Computational Biology 4(1): e27."
)
ROZELL = (
    "Rozell, Johnson, Baraniuk & Olshausen (2008). Sparse coding via thresholding and local "
    "competition in neural circuits. Neural Computation 20(10): 2526-2563."
)
DEEP_LAYERS = ("conv3", "conv4", "conv5", "pool5", "fc6", "fc7")

SPECS: list[ModelSpec] = [
    ModelSpec(
        "v1like",
        "v1bench_models.v1like:v1like",
        "V1like: 96 Gabor filters between two local normalisations, then pooling",
        citation=PINTO,
        family="v1like",
        files=lambda params: [],
        grid={"size": (64, 100, 150)},
    ),
    ModelSpec(
        "v1like-lca",
        "v1bench_models.v1like:v1like_lca",
        "V1like with sparse coding's learned atoms as its filters",
        citation=f"{PINTO} {ROZELL}",
        family="v1like-lca",
        files=lambda params: [trained_file(LCA, params.get("weights"))],
        grid={"size": (64, 100, 150)},
    ),
    ModelSpec(
        "lca",
        "v1bench_models.sparse_coding:LCA",
        "Sparse coding: the coefficients of whitened patches in an overcomplete dictionary",
        citation=ROZELL,
        family="lca",
        files=lambda params: [trained_file(LCA, params.get("weights"))],
        grid={"size": (32, 64, 96)},
    ),
    ModelSpec(
        "sparse-dbn",
        "v1bench_models.sparse_coding:SparseDBN",
        "Sparse deep belief net: two sparse Boltzmann machines on whitened patches",
        citation="Lee, Ekanadham & Ng (2008). Sparse deep belief net model for visual area V2. "
        "Advances in Neural Information Processing Systems 20.",
        family="sparse-dbn",
        layers=("layer1", "layer2"),
        files=lambda params: [trained_file(DBN, params.get("weights"))],
        grid={"size": (28, 56, 112)},
        tolerance=3e-4,
    ),
    ModelSpec(
        "alexnet",
        "v1bench_models.alexnet:alexnet",
        "torchvision's AlexNet, trained on ImageNet: ten layers, no response normalisation",
        citation="Krizhevsky (2014). One weird trick for parallelizing convolutional neural "
        "networks. arXiv:1404.5997.",
        terms="torchvision's weights, trained on ImageNet, whose terms of access may apply.",
        family="alexnet",
        layers=("conv1", "pool1", "conv2", "pool2", *DEEP_LAYERS),
        downloads=[weight_files.ALEXNET],
        files=lambda params: [weight_files.alexnet_file(params.get("weights"))],
        grid={"size": (64, 128, 224)},
    ),
    ModelSpec(
        "alexnet-caffe",
        "v1bench_models.alexnet_caffe:alexnet_caffe",
        "Caffe's BVLC AlexNet: twelve layers, with response normalisation and two towers",
        citation="Krizhevsky, Sutskever & Hinton (2012). ImageNet classification with deep "
        "convolutional neural networks. Advances in Neural Information Processing Systems 25.",
        terms="From the ONNX model zoo, under the BSD 3-clause licence.",
        family="alexnet-caffe",
        layers=("conv1", "norm1", "pool1", "conv2", "norm2", "pool2", *DEEP_LAYERS),
        downloads=[weight_files.ALEXNET_CAFFE],
        files=lambda params: [weight_files.alexnet_caffe_file(params.get("weights"))],
        grid={"size": (67, 131, 227)},
    ),
    ModelSpec(
        "hf",
        "v1bench_models.huggingface:HuggingFaceModel",
        "A Hugging Face vision model's hidden states, as in hf[name=facebook/dinov2-small]",
        citation="Wolf et al. (2020). Transformers: state-of-the-art natural language processing. "
        "EMNLP System Demonstrations. Cite also the paper on the model's card.",
        terms="Each model has its own licence: see its card on Hugging Face.",
        family="hf",
        fetch=huggingface_files.fetch,
        files=huggingface_files.files,
        grid={"size": (112, 224)},
    ),
]
