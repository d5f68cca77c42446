import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from benchmark_core import InputError, Unavailable
from v1bench_models.alexnet.specs import SPECS
from v1bench_models.alexnet.torchvision_net import IMAGENET_MEAN, IMAGENET_STD, alexnet
from v1bench_models.common.winograd import Winograd

SPEC = next(spec for spec in SPECS if spec.name == "alexnet")
TAPS = dict(zip(SPEC.layers, (1, 2, 4, 5, 7, 9, 11, 12, 17, 20), strict=True))


@pytest.fixture(scope="module")
def network():
    """torchvision's layout in stock modules, with random weights."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        features = nn.Sequential(
            *(nn.Conv2d(3, 64, 11, 4, 2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(384, 256, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(256, 256, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2)),
        )
        classifier = nn.Sequential(
            *(nn.Dropout(), nn.Linear(9216, 4096), nn.ReLU()),
            *(nn.Dropout(), nn.Linear(4096, 4096), nn.ReLU()),
        )
    parts = nn.ModuleDict({"features": features, "classifier": classifier})
    return parts.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def full(network, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "full.pth"
    torch.save(network.state_dict(), path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def conv_only(network, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "conv.safetensors"
    save_file(network["features"].state_dict(prefix="features."), path)
    return path


def noise(size, count=1):
    return np.random.default_rng(0).random((count, size, size, 3), dtype=np.float32)


def stock_chain(network, images):
    x = torch.tensor((images - IMAGENET_MEAN) / IMAGENET_STD).float().permute(0, 3, 1, 2)
    return x, [*network["features"], nn.AdaptiveAvgPool2d(6), nn.Flatten(), *network["classifier"]]


def test_pool5_matches_torchvision(mirror):
    reference = np.load(mirror / "reference" / "alexnet_pool5.npz")
    pool5 = alexnet().features(reference["image"][None] / np.float32(255), ["pool5"])["pool5"]
    np.testing.assert_allclose(pool5.numpy().ravel(), reference["pool5"].ravel(), atol=0.005)


@pytest.mark.parametrize("size", [224, 100])
def test_every_layer_matches_stock_modules(network, full, size):
    images = noise(size, 2)
    model = alexnet(size, full)
    assert model.layers == tuple(SPEC.layers)
    ours = model.features(images, model.layers)
    np.testing.assert_array_equal(images, noise(size, 2))
    x, chain = stock_chain(network, images)
    outputs = [x := module(x) for module in chain]
    for layer, tap in TAPS.items():
        torch.testing.assert_close(ours[layer], outputs[tap], atol=1e-5, rtol=1e-4)


def test_the_pass_stops_at_the_deepest_layer_asked_for(conv_only):
    model = alexnet(64, conv_only)
    model.stages["conv2"] = lambda x: pytest.fail("ran conv2")
    assert model.features(noise(64), ["pool1"])["pool1"].shape == (1, 64, 7, 7)


def test_layers_without_weights_or_room_are_unavailable(conv_only):
    assert set(alexnet(63, conv_only).unavailable) == {"fc6", "fc7"}
    model = alexnet(62, conv_only)
    assert set(model.unavailable) == {"pool5", "fc6", "fc7"}
    with pytest.raises(Unavailable, match="too small"):
        model.features(noise(62), ["pool5"])
    with pytest.raises(Unavailable, match="only the convolutional"):
        model.features(noise(62), ["fc6"])


def test_missing_weights_say_how_to_get_them(conv_only, monkeypatch):
    for attempt in (alexnet, lambda: SPEC.files({})):
        with pytest.raises(Unavailable, match=r"v1bench fetch alexnet.*V1BENCH_ALEXNET_WEIGHTS"):
            attempt()
    monkeypatch.setenv("V1BENCH_ALEXNET_WEIGHTS", "nowhere.pth")
    with pytest.raises(Unavailable, match=r"V1BENCH_ALEXNET_WEIGHTS names nowhere\.pth"):
        SPEC.files({})
    assert SPEC.files({"weights": str(conv_only)}) == [conv_only]


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"hello", b"PK\x03\x04cut"])
def test_unreadable_weights_are_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="not a readable"):
        alexnet(weights=tmp_path / name)


def test_another_networks_weights_are_refused(tmp_path):
    torch.save({"features.0.weight": torch.zeros(64, 3, 3, 3)}, tmp_path / "vgg.pth")
    with pytest.raises(InputError, match=r"features.0.weight should have shape \(64, 3, 11, 11\)"):
        alexnet(weights=tmp_path / "vgg.pth")


def test_a_conv1_units_picture_is_its_filter(network, conv_only):
    model, image = alexnet(64, conv_only), noise(64)[0]
    activity = model.features(image[None], ["conv1"])["conv1"][0, :, 3, 5]
    channel = int(activity.argmax())
    expected = np.zeros_like(image)
    kernel = network["features"][0].weight[channel].permute(1, 2, 0)
    expected[10:21, 18:29] = activity[channel] * kernel
    np.testing.assert_allclose(
        model.deconvolve(image, "conv1", (channel, 3, 5)), expected, atol=1e-6
    )
    with pytest.raises(InputError, match="no unit"):
        model.deconvolve(image, "conv1", (64, 0, 0))


@pytest.mark.parametrize("layer", ["pool2", "fc7"])
def test_the_deconvnet_is_backpropagation_with_relu_on_the_way_down(network, full, layer):
    class DeconvReLU(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.relu())
        backward = staticmethod(lambda context, signal: signal.relu())

    images = noise(100)
    start, chain = stock_chain(network, images)
    x = start.requires_grad_()
    for module in chain[: TAPS[layer] + 1]:
        x = DeconvReLU.apply(x) if isinstance(module, nn.ReLU) else module(x)
    index = np.unravel_index(int(x.argmax()), x.shape[1:])
    (x[0, *index] ** 2 / 2).backward()
    expected = start.grad[0].permute(1, 2, 0).numpy()
    picture = alexnet(100, full).deconvolve(images[0], layer, index)
    np.testing.assert_allclose(picture, expected, atol=1e-4 * np.abs(expected).max())


def test_the_untrained_control_is_torchs_new_network_and_needs_no_file(network, full):
    model = alexnet(64, untrained=True)
    x, chain = stock_chain(network, noise(64))  # which was made from seed 0
    ours = model.features(noise(64), ["fc7"])["fc7"]
    torch.testing.assert_close(ours, nn.Sequential(*chain)(x), atol=1e-6, rtol=1e-4)
    assert [list(spec.files({"untrained": True})) for spec in SPECS] == [[], []]
    with pytest.raises(InputError, match="reads no weights"):
        alexnet(weights=full, untrained=True)


@pytest.mark.parametrize("taps", [3, 5])
@pytest.mark.parametrize("side", [1, 2, 6, 13, 27])
def test_winograd_equals_a_plain_convolution_and_its_gradient(side, taps):
    torch.manual_seed(0)
    weight, bias = torch.randn(7, 5, taps, taps), torch.randn(7)
    x, fast = torch.randn(3, 5, side, side, requires_grad=True), Winograd(weight, bias)
    with torch.inference_mode():
        fast(x)
    ours, plain = fast(x), torch.conv2d(x, weight, bias, padding="same")
    torch.testing.assert_close(ours, plain, atol=3e-4, rtol=0)
    gradients = (torch.autograd.grad(y.sin().sum(), x)[0] for y in (ours, plain))
    torch.testing.assert_close(*gradients, atol=3e-3, rtol=0)
