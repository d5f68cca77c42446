"""Specs of the fitted models, the wavelet models and the controls."""

from benchmark_core import ModelSpec

SPECS = [
    ModelSpec(
        "hsm",
        "v1bench_models.hsm:HSM",
        "Hierarchical structural model: LGN and hidden units shared by a population",
        citation="Antolík, Hofer, Bednar, Mrsic-Flogel (2016), PLoS Comput Biol 12(6):e1004927",
        family="hsm",
        grid={"lgn": (9, 18), "hidden": (0.2, 0.4)},
        tolerance=5e-3,
    ),
    ModelSpec(
        "cnn",
        "v1bench_models.cnn:CNN",
        "A small convolutional core with a factorised readout, fitted to the responses",
        citation="Klindt, Ecker, Euler, Bethge (2017), Advances in Neural Information Processing "
        "Systems",
        family="cnn",
    ),
    ModelSpec(
        "sta",
        "v1bench_models.sta:STA",
        "Laplacian-regularised spike-triggered average with a point non-linearity (rLN)",
        citation="Smyth, Willmore, Baker, Thompson, Tolhurst (2003), J Neurosci 23(11):4746",
        family="classical",
        grid={"size": (16, 31, 48)},
    ),
    ModelSpec(
        "stc",
        "v1bench_models.stc:STC",
        "Spike-triggered covariance: a linear filter and a few squared ones",
        citation="Schwartz, Pillow, Rust, Simoncelli (2006), J Vis 6(4):484",
        family="classical",
        grid={"size": (16, 31, 48)},
    ),
    ModelSpec(
        "volterra",
        "v1bench_models.volterra:Volterra",
        "Second-order Volterra model: all pixels and all their products",
        citation="Fournier, Monier, Pananceau, Frégnac (2011), Nat Neurosci 14:1053",
        family="classical",
        grid={"size": (16, 31, 48)},
    ),
    ModelSpec(
        "fourier",
        "v1bench_models.fourier:Fourier",
        "Phase-separated Fourier model: four rectified phases of each frequency",
        citation="David, Vinje, Gallant (2004), J Neurosci 24(31):6991",
        family="classical",
        grid={"size": (16, 32, 64)},
    ),
    ModelSpec(
        "bwt",
        "v1bench_models.bwt:bwt",
        "Berkeley wavelet transform, half-wave rectified",
        citation="Willmore, Prenger, Wu, Gallant (2008), Neural Comput 20(6):1537",
        family="wavelet",
        grid={"size": (9, 27, 81)},
    ),
    ModelSpec(
        "kay-wavelet",
        "v1bench_models.kay_wavelet:kay_wavelet",
        "Gabor wavelet pyramid: contrast energy by scale, position and orientation",
        citation="Kay, Naselaris, Prenger, Gallant (2008), Nature 452:352",
        family="wavelet",
        grid={"size": (32, 64, 128)},
    ),
    ModelSpec(
        "pixels",
        "v1bench_models.controls:Pixels",
        "Control: the pixels themselves",
        citation="v1bench",
        family="control",
        grid={"size": (16, 32, 64)},
    ),
    ModelSpec(
        "noise",
        "v1bench_models.controls:Noise",
        "Control: random features, which show each metric's floor",
        citation="v1bench",
        family="control",
    ),
]
