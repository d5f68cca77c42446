"""Planted cells give their known tuning."""

import numpy as np
import pytest
from scipy.optimize import brentq

from benchmark_core import ContractError, InputError
from benchmark_core.scoring.field_position import covers_middle, field_centres
from benchmark_core.scoring.gratings import grating
from benchmark_core.scoring.tuning_probe import measure_tuning

from .planted_cells import SHAPE, complex_cells, filtered, gabor, normalised_cell, simple_cells

CELLS = [(0, 8, 3), (37, 6.5, 3), (100, 10, 4), (142, 5, 2)]  # orientation, wavelength, SD
FILTERS = [gabor(*cell) for cell in CELLS]


def properties(respond, **options):
    return measure_tuning(respond, SHAPE, **options).properties()


def test_a_grating_has_the_orientation_and_disc_asked_for():
    assert np.ptp(grating((32, 32), 0, 1 / 8), axis=1).max() < 1e-6  # horizontal bars
    assert np.allclose(np.diag(grating((33, 33), 45, 1 / 8)[::-1]), 1)  # rising to the right
    disc = grating((64, 64), 0, 0, diameter=20, centre=(20, 40))
    assert (2 * disc - 1).sum() == pytest.approx(np.pi * 10**2, rel=0.01)
    assert disc[20, 40] == 1 and disc[40, 20] == 0.5


def test_simple_and_complex_cells_give_pi_over_2_and_0():
    # Eight phases give 1.53 to 1.66, according to where they fall on the cell's cycle.
    assert properties(simple_cells(FILTERS))["f1_to_f0"] == pytest.approx(np.pi / 2, abs=0.09)
    assert properties(complex_cells(FILTERS))["f1_to_f0"] == pytest.approx(0, abs=1e-3)


def analytic_bandwidths(wavelength, sd):
    """From a Gabor's Fourier transform, a Gaussian, smoothed as the definitions say."""

    def gain(angle, octaves):
        offset = 2**octaves * np.exp(1j * np.radians(angle)) - 1
        return np.exp(-2 * (np.pi * sd * abs(offset) / wavelength) ** 2)

    def by_angle(a):
        return gain(a, 0) + 0.4 * (gain(a - 15, 0) + gain(a + 15, 0))

    def by_octave(o):
        return gain(0, o) + 0.2 * (gain(0, o - 0.5) + gain(0, o + 0.5))

    top = by_octave(np.linspace(-0.5, 0.5, 101)).max()
    low, high = (brentq(lambda o: by_octave(o) - top / 2**0.5, 0, end) for end in (-3, 3))
    return brentq(lambda a: by_angle(a) - by_angle(0) / 2**0.5, 0, 90), 100 * 2 ** (low - high)


@pytest.mark.parametrize(("cells", "phases"), [(simple_cells, 8), (complex_cells, 4)])
def test_a_gabor_gives_its_analytic_tuning(cells, phases):
    found = properties(cells(FILTERS), phases=phases)
    orientation, wavelength, _ = np.transpose(CELLS)
    half_width, low_to_high = np.transpose([analytic_bandwidths(*cell[1:]) for cell in CELLS])
    assert np.abs((found["preferred_orientation"] - orientation + 90) % 180 - 90).max() < 1.5
    assert found["peak_frequency"] == pytest.approx(1 / wavelength, rel=0.08)
    assert found["orientation_bandwidth"] == pytest.approx(half_width, rel=0.1)
    assert found["frequency_bandwidth"] == pytest.approx(low_to_high, abs=3)
    assert found["suppression_index"].max() < 0.02
    assert np.isnan(found["surround_to_summation"]).all()


# A grating that is a little off a cell's best adds to its suppression, as a larger disc is purer.
# The first cell prefers one that the search shows, and the last is as far from those as can be.
@pytest.mark.parametrize(
    ("orientation", "strength", "error"), [(45, 1, 0.02), (45, 4, 0.02), (30, 4, 0.08)]
)
def test_a_normalised_cell_gives_its_suppression(orientation, strength, error):
    diameter = np.geomspace(2, 90, 2000)
    centre, surround = (1 - np.exp(-(diameter**2) / (8 * sd**2)) for sd in (3, 8))
    curve = centre**2 / (1 + strength * surround)
    summation = diameter[np.argmax(curve >= 0.95 * curve.max())]
    extent = diameter[np.argmax((curve <= 1.05 * curve[-1]) & (diameter > summation))]

    found = properties(normalised_cell(orientation, 64 / 2**3.5, 3, 8, strength))
    assert found["suppression_index"][0] == pytest.approx(1 - curve[-1] / curve.max(), abs=error)
    assert found["summation_diameter"][0] == pytest.approx(summation, rel=0.18 + error)
    assert found["surround_diameter"][0] == pytest.approx(extent, rel=0.18 + error)


def test_gain_offset_sign_and_company_change_nothing():
    expected = properties(simple_cells(FILTERS))
    signed = properties(lambda images: 250 * filtered(images, FILTERS).real - 40)
    alone = properties(simple_cells(FILTERS[2:3]))
    for name, values in expected.items():
        assert signed[name] == pytest.approx(values, abs=1e-3, nan_ok=True), name
        assert alone[name] == pytest.approx(values[2:3], abs=1e-3, nan_ok=True), name


def test_silent_weak_and_unrepeatable_units_are_left_out():
    random = np.random.default_rng(0)

    def respond(images):
        cells = complex_cells(FILTERS)(images)
        others = [np.full(len(images), 3.0), -cells[:, 0], random.normal(size=len(images))]
        return np.column_stack([cells, 0.05 * cells[:, 0], *others])

    curves = measure_tuning(respond, SHAPE)
    assert curves.driven.tolist() == [True] * 5 + [False] * 3
    assert curves.responsive().tolist() == [True] * 4 + [False] * 4
    assert np.isnan(curves.properties()["circular_variance"][5:]).all()


def test_fields_are_found_anywhere_and_measured_there():
    places = [(31.5, 31.5), (14, 45), (48, 20), (31.5, 42)]
    cells = complex_cells([gabor(60, 8, 3, place) for place in places])
    centres = field_centres(cells, SHAPE)
    assert np.abs(centres - places).max() <= 1.5
    assert covers_middle(cells, SHAPE).tolist() == [True, False, False, False]
    diameters = properties(cells, centres=centres)["summation_diameter"]
    assert diameters == pytest.approx(diameters[0], rel=0.1)
    assert properties(cells)["summation_diameter"][1] > 2 * diameters[1]


def test_bad_input_is_explained():
    with pytest.raises(InputError, match="8 pixels a side"):
        measure_tuning(simple_cells(FILTERS), (4, 4))
    with pytest.raises(InputError, match="each of the 4 units"):
        measure_tuning(simple_cells(FILTERS), SHAPE, centres=np.zeros((3, 2)))
    with pytest.raises(ContractError, match="plain grey"), np.errstate(all="ignore"):
        measure_tuning(lambda images: images[:, 0] / images.std(axis=(1, 2))[:, None], SHAPE)
