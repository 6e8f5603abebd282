"""The scanners and their reconstructions, against closed forms and dense matrices."""

import math
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import stats

import data_gen
from data_gen import ClassStatistics, InputError, Stream
from data_gen.imaging.ct import projector as projecting
from data_gen.imaging.ct.projector import Projector
from data_gen.moments import MomentEstimator

LUMPY = {"kind": "lumpy", "lumps": 3, "amplitude": 30, "width": 2}
CT = {"kind": "ct", "views": 24, "photons": 1e5}


def task(size=12, **sections):
    usual = {
        "size": size,
        "signal": {"kind": "disc", "diameter": 4, "amplitude": 20},
        "locations": [[5, 6]],
        "acquisition": CT,
        "noise": "poisson",
    }
    return data_gen.load_task(usual | sections)


def matrix(function, size):
    units = torch.eye(math.prod(size), dtype=torch.float64).view(-1, *size)
    return function(units).flatten(1).T.numpy()


def squared_snr(shift, covariance):
    return shift @ np.linalg.pinv(covariance, rcond=1e-11, hermitian=True) @ shift


def hotelling(made):
    return ClassStatistics.of(made).hotelling()[1].item()


def disc(size, centre, diameter, **changes):
    signal = {"kind": "disc", "diameter": diameter, "amplitude": 1}
    settings = {"size": size, "signal": signal, "locations": [centre], "noise": "none"}
    return data_gen.load_task(settings | changes).signals()


@pytest.mark.parametrize("diameter", [0.3, 1, 4.7, 13])
def test_a_disc_has_exact_partial_pixels(diameter):
    image = disc([17, 20], [8.3, 9.75], diameter)[0]
    assert image.sum() == pytest.approx(math.pi * diameter**2 / 4, rel=1e-10)
    fine = (np.arange(20 * 60) + 0.5) / 60 - 0.5
    inside = np.hypot(fine[: 17 * 60, None] - 8.3, fine - 9.75) < diameter / 2
    assert image.numpy() == pytest.approx(inside.reshape(17, 60, 20, 60).mean((1, 3)), abs=0.005)


def test_a_blurred_disc_is_a_noncentral_chi_square():
    image = disc(41, [20, 20], 10, imaging={"width": 3})[0, 20]
    variance = 9 + 1 / 12  # with that of a pixel's area
    expected = stats.ncx2.cdf(25 / variance, 2, (np.arange(41) - 20.0001) ** 2 / variance)
    assert image.numpy() == pytest.approx(expected, abs=5e-4)


def test_lengths_may_be_in_millimetres():
    in_mm = task(
        pixel_mm=0.5, imaging={"width": "0.5mm"}, locations=[["2.5 mm", 6]],
        signal={"kind": "disc", "diameter": "0.2 cm", "amplitude": 20},
    )  # fmt: skip
    assert in_mm.settings == task(pixel_mm=0.5, imaging={"width": 1}).settings
    with pytest.raises(InputError, match=r"signal\.diameter: .*needs `pixel_mm`"):
        task(signal={"kind": "disc", "diameter": "2 mm", "amplitude": 1})
    with pytest.raises(InputError, match="amplitude: must be a number"):
        task(pixel_mm=1, signal={"kind": "disc", "diameter": 2, "amplitude": "1 mm"})


@pytest.mark.parametrize("source", [math.inf, 70.0])
def test_projections_are_a_discs_chords(source):
    projector, (x, y), radius = Projector((41, 48), 18, source), (7.5, -4.0), 11
    sinogram = projector(disc([41, 48], [20 + y, 23.5 + x], 2 * radius))[0].numpy()
    angles = projector.angles[:, None, None]
    bins = projector.positions.numpy()[:, None] + np.linspace(-0.45, 0.45, 10)
    fan = np.arctan(bins / source)
    distances = bins * np.cos(fan) - x * np.cos(angles + fan) - y * np.sin(angles + fan)
    chords = 2 * np.sqrt(np.clip(radius**2 - distances**2, 0, None)).mean(2)
    assert np.linalg.norm(sinogram - chords) < 0.015 * np.linalg.norm(
        chords
    )  # its edge is in pixels
    assert sinogram.sum(1) == pytest.approx(chords.sum(1), rel=0.002)


@pytest.mark.parametrize("source", [math.inf, 17.1])
@pytest.mark.parametrize("for_fbp", [False, True])
def test_the_projector_is_the_same_with_and_without_its_matrix(source, for_fbp):
    projector = Projector((11, 13), 16, source, for_fbp)
    images = Stream(0).normal(35, 11, 13)
    sinograms = Stream(1).normal(35, 16, len(projector.positions))
    stored = projector(images), projector.adjoint(sinograms)
    assert (stored[0] * sinograms).sum() == pytest.approx(
        (stored[1] * images).sum().item(), rel=1e-4
    )
    with mock.patch.dict(projecting.MAX_STORED, cpu=0):
        afresh = projector(images), projector.adjoint(sinograms)
    torch.testing.assert_close(stored, afresh, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    "sections",
    [
        {"processing": ["fbp"]},
        {"acquisition": CT | {"geometry": "fan"}, "processing": [{"kind": "fbp", "cutoff": 0.7}]},
        {
            "acquisition": {"kind": "mri", "acceleration": 2, "coils": 3},
            "noise": {"kind": "gaussian", "sd": 1},
            "processing": ["ifft"],
        },
    ],
)
def test_every_stage_has_its_adjoint_and_its_derivative(sections):
    whole = task([11, 14], **sections)
    for made in (whole, whole.stages()["data"].back_projected()):
        at = torch.ones(11, 14, dtype=torch.float64)
        for stage in [made.chain.acquisition, *made.chain.processing]:
            forward, adjoint = stage.tangent(at)
            x = Stream(0).normal(2, *at.shape).double()
            y = Stream(1).normal(*forward(x).shape).double()
            assert (forward(x) * y).sum() == pytest.approx((x * adjoint(y)).sum().item(), rel=1e-9)
            inputs = at.repeat(2, *[1] * at.ndim).requires_grad_()
            outputs = stage(inputs, None)
            torch.testing.assert_close(torch.autograd.grad(outputs, inputs, y)[0], adjoint(y))
            at = outputs[0].detach()


@pytest.mark.parametrize("geometry", ["parallel", "fan"])
@pytest.mark.parametrize(
    "step",
    [{"kind": "fbp", "filter": x} for x in ("ramp", "shepp-logan", "hann")] + ["tv"],
    ids=str,
)
def test_reconstructions_give_hounsfield_units(geometry, step):
    made = task(
        [44, 40], pixel_mm=1.5, signal={"kind": "disc", "diameter": "24 mm", "amplitude": 300},
        locations=[[14, 24]], background={"kind": "known", "level": -40}, noise="none",
        acquisition=CT | {"views": 80, "geometry": geometry, "photons": 1e8, "water": "20 cm"},
        processing=[step],
    )  # fmt: skip
    image = made.draw(torch.tensor([1]), Stream(0))[0]
    assert image[11:18, 21:28].mean() == pytest.approx(260, abs=1.5)
    assert image[28:38, 6:16].mean() == pytest.approx(-40, abs=1)


def test_the_central_ray_has_the_counts_of_beers_law():
    made = task(
        13,
        pixel_mm=2,
        acquisition=CT | {"water": "100 mm"},
        noise="none",
        background={"kind": "known", "level": 500},
    )
    counts = made.sample(1).images[0, 0]
    assert counts[len(counts) // 2] == pytest.approx(1e5 * math.exp(-0.02 * (100 + 13)), rel=1e-5)


def test_the_noise_of_fbp_has_the_dense_covariance():
    noise = {"kind": "poisson-gaussian", "sd": 12}
    made = task(8, acquisition=CT | {"photons": 1500}, noise=noise, processing=["fbp"])
    scanner, _, fbp = made.chain.stages
    rates = scanner(torch.zeros(1, 8, 8, dtype=torch.float64))[0]
    # Each ray's logarithm, by summing over the counts and the electronic noise.
    counts, (nodes, weights) = np.arange(900, 2000), np.polynomial.hermite_e.hermegauss(9)
    chances = (
        stats.poisson.pmf(counts, rates[0, :, None].numpy())[..., None] * weights / weights.sum()
    )
    logs = np.log(counts[:, None] + 12 * nodes) / 2e-5
    means = (chances * logs).sum((1, 2))
    variances = (chances * (logs - means[:, None, None]) ** 2).sum((1, 2))
    linear = matrix(fbp.invert, rates.shape)
    dense = linear * np.tile(variances, 24) @ linear.T
    exact = ClassStatistics.of(made)
    assert matrix(exact.absent.__matmul__, (8, 8)) == pytest.approx(dense, abs=1e-4 * dense.max())
    images = made.class_sample(0, "test", 20_000, 0)
    scales = np.sqrt(np.outer(dense.diagonal(), dense.diagonal()) / 20_000)
    assert np.abs((matrix(images.__matmul__, (8, 8)) - dense) / scales).max() < 5
    assert (
        np.abs((images.mean - exact.mean).flatten() / np.sqrt(dense.diagonal() / 20_000)).max() < 4
    )


@pytest.mark.parametrize("views", [5, 24])
@pytest.mark.parametrize("window", ["ramp", "hann"])
def test_the_hotelling_observer_of_ct_is_that_of_dense_matrices(views, window):
    made = task(acquisition=CT | {"views": views}, processing=[{"kind": "fbp", "filter": window}])
    scanner, _, fbp = made.chain.stages
    absent, present = scanner(made._shifts()).flatten(1).numpy()
    data = np.sqrt(((present - absent) ** 2 / (present / 2 + absent / 2)).sum())
    assert hotelling(made.stages()["data"]) == pytest.approx(data, rel=1e-6)
    linear = matrix(fbp.invert, (views, len(scanner.transmitted)))
    covariance = linear * (0.5 / absent + 0.5 / present) @ linear.T
    dense = math.sqrt(squared_snr(linear @ np.log(present / absent), covariance))
    assert hotelling(made) == pytest.approx(dense, rel=1e-4)
    assert dense <= data * (1 + 1e-4)


@pytest.mark.parametrize("coils", [1, 3])
def test_the_hotelling_observer_of_mri_is_that_of_dense_matrices(coils):
    lines, noise = [0, 1, 5, 11], {"kind": "gaussian", "sd": 7}
    mri = {"kind": "mri", "lines": lines, "coils": coils}
    made = task([12, 10], background=LUMPY, acquisition=mri, noise=noise, processing=["ifft"])
    objects = ClassStatistics.of(task([12, 10], background=LUMPY, acquisition=None, noise="none"))
    maps = made.chain.acquisition.maps.numpy()
    assert (maps**2).sum((0, 1)) == pytest.approx(np.ones((12, 10)))
    seen = np.eye(120).reshape(-1, 1, 12, 10) * (maps[:, 0] + 1j * maps[:, 1])
    rows = np.fft.fft2(seen, norm="ortho")[:, :, lines].reshape(120, -1).T
    linear = np.concatenate([rows.real, rows.imag])
    covariance = linear @ matrix(objects.absent.__matmul__, (12, 10)) @ linear.T
    shift = linear @ objects.signals.flatten().numpy()
    dense = math.sqrt(squared_snr(shift, covariance + 49 * np.eye(len(linear))))
    data = made.stages()["data"]
    for each in (made, data, data.back_projected(), made.back_projected()):
        assert hotelling(each) == pytest.approx(dense, rel=1e-4)
    noiseless = data.chain.noiseless(objects.signals)
    assert noiseless.flatten().numpy() == pytest.approx(shift)


def test_k_space_has_its_closed_form_and_magnitudes_are_rayleigh():
    mri, noise = {"kind": "mri", "lines": [0, 1, 5, -1]}, {"kind": "gaussian", "sd": 9}
    made = task(acquisition=mri, noise=noise, processing=["ifft", "magnitude"])
    spectrum = np.fft.fft2(20 * disc(12, [5, 6], 4)[0], norm="ortho")[[0, 1, 5, 11]]
    assert hotelling(made.stages()["data"]) == pytest.approx(np.linalg.norm(spectrum) / 9)
    magnitudes = made.class_sample(0, "test", 4000, 0).mean.mean()
    assert magnitudes == pytest.approx(9 * math.sqrt(4 / 12 * math.pi / 2), rel=0.005)


def test_sensitivities_from_a_file(tmp_path):
    maps = np.random.default_rng(0).normal(size=(2, 12, 12, 2)) @ [1, 1j]
    np.save(path := tmp_path / "maps.npy", maps)
    sections = {"acquisition": {"kind": "mri", "sensitivities": str(path)}}
    made = task(**sections, noise={"kind": "gaussian", "sd": 9})
    assert hotelling(made) == pytest.approx(
        np.linalg.norm(20 * maps * disc(12, [5, 6], 4).numpy()) / 9
    )
    stored = made.task_file()
    np.save(path, 2 * maps)
    with pytest.raises(InputError, match="has changed"):
        data_gen.load_task(stored)


@pytest.mark.parametrize("rows", [17, 64, 255])
@pytest.mark.parametrize(("acceleration", "fraction"), [(1, None), (2, 0), (4, 0.08), (3.3, 0.25)])
def test_an_acceleration_keeps_its_share_of_lines_with_the_centre(rows, acceleration, fraction):
    lines = data_gen.imaging.mri.Mri(acceleration=acceleration, centre_fraction=fraction).kept(rows)
    assert len(lines) == round(rows / acceleration)
    central = round(rows * (fraction or 0))
    assert {n % rows for n in range(-(central // 2), (central + 1) // 2)} | {0} <= set(lines)


@pytest.mark.parametrize(("amplitude", "source"), [(30, "linearised"), (20_000, "images")])
def test_a_linearisation_is_used_only_if_validation_images_bear_it_out(amplitude, source):
    made = task(background=LUMPY | {"amplitude": amplitude}, acquisition=CT | {"photons": 1e7})
    moments = MomentEstimator(made, samples=12_000)
    assert moments.source == source
    if source == "linearised":
        images, labels = made.sample(8000)
        outputs = (images * moments.statistics.hotelling()[0]).sum((1, 2))
        seen = (outputs[labels == 1].mean() - outputs[labels == 0].mean()) / outputs[::2].std()
        assert seen == pytest.approx(moments.statistics.hotelling()[1].item(), rel=0.04)


def test_rays_without_photons_give_finite_images():
    made = task(acquisition=CT | {"photons": 2}, processing=["tv"])
    assert (made.stages()["data"].sample(4).images == 0).any()
    assert made.sample(4).images.isfinite().all()


def test_total_variation_reaches_the_minimum_of_its_objective():
    made = task(background=LUMPY, processing=[{"kind": "tv", "iterations": 400}])
    scanner, _, tv = made.chain.stages
    counts = made.stages()["data"].sample(1).images.double()
    linear = torch.from_numpy(matrix(scanner.projector, (12, 12))) * 2e-5
    sd = (scanner.water_counts().repeat(24) @ linear[:, 6 * 12 + 6] ** 2) ** -0.5

    def slope(image):
        image = image.clone().requires_grad_()
        errors = linear @ image.flatten() + (counts / scanner.water_counts()).log().flatten()
        down = torch.nn.functional.pad(image[1:] - image[:-1], (0, 0, 0, 1))
        right = torch.nn.functional.pad(image[:, 1:] - image[:, :-1], (0, 1))
        variation = (down**2 + right**2 + (0.3 * sd) ** 2).sqrt().sum()
        (counts.flatten() @ errors**2 / 2 + variation / sd).backward()
        return image.grad.norm()

    assert slope(tv(counts, None)[0]) < 1e-3 * slope(tv.start(counts)[0])


def test_the_chain_has_gradients_in_the_photons():
    def snr(photons):
        made = task(acquisition=CT | {"photons": photons}, processing=["fbp"])
        return ClassStatistics.of(made).hotelling()[1].sum(), made

    photons = torch.tensor(1e5, dtype=torch.float64, requires_grad=True)
    value, made = snr(photons)
    assert torch.autograd.grad(value, photons)[0] == pytest.approx(value.item() / 2e5, rel=1e-3)
    variance = made.draw(torch.zeros(200, dtype=torch.long), Stream(0)).var(0).mean()
    assert torch.autograd.grad(variance, photons)[0] == pytest.approx(
        -variance.item() / 1e5, rel=0.02
    )


MRI = {"acquisition": {"kind": "mri"}, "noise": {"kind": "gaussian", "sd": 1}}


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"acquisition": None, "processing": ["fbp"]}, "fbp needs `acquisition: {kind: ct}`"),
        (MRI | {"processing": ["tv"]}, "tv needs `acquisition"),
        ({"processing": ["fbp", "fbp"]}, "fbp needs the scanner's counts"),
        ({"processing": ["ifft"]}, "ifft needs `acquisition"),
        (MRI | {"processing": ["magnitude", "ifft"]}, "ifft needs complex k-space"),
        (MRI | {"processing": ["ifft", "ifft"]}, "ifft needs complex k-space"),
        (MRI | {"noise": "poisson"}, "complex data"),
        (MRI | {"acquisition": {"kind": "mri", "lines": [0, 12]}}, "lines: give different rows"),
        (MRI | {"acquisition": {"kind": "mri", "lines": [11, -1]}}, "lines: give different rows"),
        ({"acquisition": CT | {"water": 10}}, "water: must hold the image"),
        ({"acquisition": CT | {"water": 5000}}, "almost no photon"),
        ({"acquisition": CT | {"geometry": "fan", "source_distance": 9}}, "at least 17.0"),
    ],
)
def test_a_chain_that_cannot_work_is_refused(sections, message):
    with pytest.raises(InputError, match=message):
        task(**sections)
