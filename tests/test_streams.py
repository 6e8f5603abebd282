import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import torch
from scipy import stats

from data_gen import Stream
from data_gen.kernels import rng

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
N = 1_000_000


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "law"),
    [("uniform", stats.uniform), ("normal", stats.norm), ("laplace", stats.laplace)],
)
def test_variates_follow_their_law_and_are_uncorrelated(device, name, law):
    values = getattr(Stream(1, name, device=device), name)(N).double().cpu().numpy()
    assert stats.kstest(values, law.cdf).pvalue > 1e-3
    assert abs((values > law.isf(1e-4)).sum() - 100) < 40
    for series in (values, values**2):
        for lag in (1, rng.ROW // 2, rng.ROW):
            assert abs(np.corrcoef(series[lag:], series[:-lag])[0, 1]) < 4 / N**0.5


@pytest.mark.parametrize("rate", [1e-3, 0.7, 9.9, 10.1, 15, 40, 99, 101, 828.6, 1e5])
def test_poisson_counts_are_the_exact_quantiles(rate):
    normal = np.linspace(-6.5, 6.5, 20_001, dtype=np.float32)
    rates, counts = np.full_like(normal, rate), normal.copy()
    rng.normal_to_poisson(rates, counts)
    expected = stats.poisson.ppf(stats.norm.cdf(normal.astype(float)), float(rates[0]))
    assert np.abs(counts - expected).max() <= 1
    # Far in the upper tail, float64 cannot tell the cumulative probabilities apart.
    np.testing.assert_array_equal(counts[normal < 4], expected[normal < 4])


def test_a_zero_rate_gives_no_counts():
    assert not Stream(0).poisson(torch.zeros(5000)).any()


@pytest.mark.parametrize("device", DEVICES)
def test_consecutive_poisson_draws_are_independent(device):
    stream, rates = Stream(2, device=device), torch.full((N,), 40.0, device=device)
    draws = torch.stack([stream.poisson(rates) for _ in range(3)]).double().cpu().numpy()
    assert np.abs(np.corrcoef(draws) - np.eye(3)).max() < 4 / N**0.5
    assert draws.var() == pytest.approx(40, abs=4 * 40 * (2 / draws.size) ** 0.5)


def test_every_bit_of_a_seed_counts():
    assert not torch.equal(Stream(5).normal(8), Stream(5 + 2**32).normal(8))
    assert torch.equal(Stream(5).normal(8), Stream(5).normal(8))


def test_values_do_not_depend_on_the_number_of_threads(tmp_path):
    code = "import sys, torch, data_gen; torch.save(data_gen.Stream(3).normal(50_000), sys.argv[1])"
    environment = os.environ | {"NUMBA_NUM_THREADS": str(numba.get_num_threads() + 1)}
    subprocess.run([sys.executable, "-c", code, tmp_path / "drawn"], env=environment, check=True)
    assert torch.equal(torch.load(tmp_path / "drawn"), Stream(3).normal(50_000))
