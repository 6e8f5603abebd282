"""Every published figure in the reference data, to its own tolerance."""

import numpy as np
import pytest
from workspace import reference

from observer_nets import roc
from observer_nets.analysis.settings import EvaluationSettings
from observer_nets.analysis.table_files import read_tables


def published(name):
    folder, expected = reference(name)
    readings = read_tables({name: folder / "data.csv"}, None, EvaluationSettings())[name].observers

    def check(key, actual):
        wanted = expected[key]
        np.testing.assert_allclose(actual, wanted["value"], 0, wanted.get("tolerance", 1e-9))

    return {name: reading.ratings[0] for name, reading in readings.items()}, check, expected


def test_proc():
    ratings, check, _ = published("proc_asah")
    areas = {name: roc.auc(rated) for name, rated in ratings.items()}
    for name, area in areas.items():
        check(f"auc.{name}", area.value)
        check(f"delong_variance.{name}", area.se**2)
        check(f"delong_ci95.{name}", area.interval(method="wald"))
    for a, b in (("wfns", "s100b"), ("wfns", "ndka"), ("ndka", "s100b")):
        gap = roc.paired_difference(areas[a], areas[b])
        check(f"delong_covariance.{a}_{b}", roc.covariance([areas[a], areas[b]])[0, 1])
        check(f"paired_delong_z.{a}_minus_{b}", gap.value / gap.se)
        check(f"paired_delong_p_two_sided.{a}_minus_{b}", gap.p_value("wald"))
        check(f"paired_delong_ci95.{a}_minus_{b}", gap.interval(method="wald"))


@pytest.mark.parametrize("fpf", [0.05, 0.2])
def test_rjafroc_through_the_command(figures, fpf):
    _, check, _ = published("rjafroc_cad_lroc")
    (run,) = figures(reference("rjafroc_cad_lroc")[0] / "data.csv", "--fpf", fpf)["runs"]
    keys = {"partial_alroc": f"alroc_fpf_{fpf}", "pcl_at_fpf": f"pcl_fpf_{fpf}"}
    for figure in ("auc", "alroc", "pcl", *keys):
        check(
            keys.get(figure, figure), [each[figure]["value"] for each in run["observers"].values()]
        )


def test_van_dyke():
    ratings, check, expected = published("van_dyke")
    check("auc", [roc.auc(rated).value for rated in ratings.values()])
    for name, rated in ratings.items():
        wanted = expected[f"proproc.{name}"]["value"]
        if wanted["return_code"] == 3:
            with pytest.raises(roc.DegenerateData):
                roc.fit_proper_binormal(rated)
            continue
        fit, refit = roc.fit_proper_binormal(rated), expected[f"proper_binormal_refit.{name}"]
        assert fit.auc == pytest.approx(wanted["auc"], abs=1e-5)
        # Higher only where categories of one class are merged, which changes the constant.
        assert fit.log_likelihood > refit["value"]["log_likelihood"] - 1e-5
        if wanted["return_code"] == 0:  # otherwise the likelihood is flat in d_a
            assert (fit.c, fit.d_a) == pytest.approx((wanted["c"], wanted["d_a"]), abs=2e-4)


def test_iqmodelo_lroc():
    ratings, check, _ = published("iqmodelo_lroc")
    areas, ends = ([figure(r) for r in ratings.values()] for figure in (roc.alroc, roc.pcl))
    for name, area, end in zip(ratings, areas, ends, strict=True):
        check(f"alroc.{name}", area.value)
        check(f"alroc_ci95.{name}", area.interval(method="wald"))
        check(f"pcl.{name}", end.value)
    check("pcl_logit_ci95.scenario_a", ends[0].interval(method="logit"))
    check("alroc_covariance_a_b", roc.covariance(areas))
    check("alroc_ci95.b_minus_a", roc.paired_difference(*areas[::-1]).interval(method="wald"))
    check("pcl_ci95.b_minus_a", roc.paired_difference(*ends[::-1]).interval(method="wald"))
