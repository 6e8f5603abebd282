"""The NPS, the TTF and d′, against imQuest's output and the closed forms of a linear CT."""

import numpy as np
import pytest
from phantoms import Phantom
from workspace import reference

import observer_nets as on
from observer_nets import fourier


def test_imquests_curves_give_its_figures():
    folder, expected = reference("imquest_mercury")
    curves, steps = np.load(folder / "curves.npz"), 0.05 * (np.arange(300) - 149.5)
    profile = (1 - (steps[:, None] ** 2 + steps**2) / 2.5**2).clip(0)
    noises = [fourier.Nps(x, curves["nps_fy"], curves["nps_fx"]) for x in curves["nps_2d"]]
    ttfs = [[fourier.Ttf(curves["ttf_f"], x) for x in row] for row in curves["ttf"]]
    found = [
        [fourier.d_prime(c * profile, 0.05, t, n) for c, t, n in zip(*row, noises, strict=True)]
        for row in zip(curves["contrast"], ttfs, strict=True)
    ]
    wanted = expected["dprime"]
    np.testing.assert_allclose(found, wanted["value"], rtol=0, atol=wanted["tolerance"])
    np.testing.assert_allclose([x.noise for x in noises], expected["noise_hu"]["value"])
    halves = [[x.f50 for x in row] for row in ttfs]
    np.testing.assert_allclose(halves, expected["ttf_f50"]["value"], atol=1e-3)


def test_the_nps_of_a_small_region_matches_its_closed_form():
    phantom = Phantom()
    images = phantom.scan(400, 100, False, np.random.default_rng(0))[:, 9:41, 20:52]
    found = fourier.nps(images + 1000 * np.arange(32), pixel_mm=0.5)
    f, power = found.radial()
    truth = phantom.nps(f * 0.5) * 0.5**2
    assert np.abs(power - truth)[2:].max() < 0.04 * truth.max()
    assert found.noise == pytest.approx(20, rel=0.01)
    assert found.mean_frequency == pytest.approx(f @ truth / truth.sum(), rel=0.02)


@pytest.mark.parametrize(("diameter", "sharpened"), [(6, 0), (24, 0), (24, 30)])
def test_the_ttf_matches_its_closed_form(diameter, sharpened):
    class Kernel(Phantom):
        def ttf(self, f):
            return super().ttf(f) * (1 + sharpened * f**2)

    phantom = Kernel(inserts=((31.3, 32.6, diameter, -900),))
    images = phantom.scan(40, 100, True, np.random.default_rng(1))
    found = fourier.ttf(images.mean(0) + 50, (31, 32), diameter, pixel_mm=0.4)
    f = np.linspace(0, 0.45, 20)
    assert np.abs(found.at(f / 0.4) - phantom.ttf(f)).max() < 0.025
    assert found.contrast == pytest.approx(-900, rel=0.02)


def test_the_two_routes_agree_for_a_linear_system_and_not_after_a_threshold():
    phantom = Phantom(48, ((23.4, 24.2, 8.0, 12.0),))
    rng = np.random.default_rng(2)
    images = {x: phantom.scan(600, 100, x == "present", rng) for x in ("absent", "present")}
    options = {"roi": (23.4, 24.2, 32), "signal": "disc:4mm", "pixel_mm": 0.5, "groups": "none"}
    (linear,) = on.assess(None, ["npw"], progress=False, **images, **options).runs
    npw, truth = linear.observers["npw"].d_prime, phantom.npw(0)
    assert abs(npw.value - truth) < 3 * npw.se and linear.fourier.agrees_with_npw
    assert abs(linear.fourier.d_prime - truth) < 3 * npw.se
    low, high = linear.fourier.f50.ci
    assert low < np.sqrt(np.log(2) / 2) / (np.pi * 0.8 * 0.5) < high < 2 * low

    shrunk = {side: x - x.clip(-42, 42) * 0.98 for side, x in images.items()}
    result = on.assess(None, ["npw"], progress=False, **shrunk, **options)
    assert result.runs[0].fourier.agrees_with_npw is False
    assert "Fourier d′ disagrees" in repr(result)
