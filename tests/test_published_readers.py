"""Every published figure of a reader study in the reference data, to its own tolerance."""

import numpy as np
import polars as pl
import pytest
from workspace import reference

import observer_nets as on


def published(name):
    """The folder, a check of one value, and the keys with a tolerance that are still unchecked."""
    folder, expected = reference(name)
    left = {key for key, each in expected.items() if "tolerance" in each}

    def check(key, *actual):
        wanted = expected[key]
        values = np.ravel(wanted["value"])
        np.testing.assert_allclose(np.ravel(actual), values, 0, wanted.get("tolerance", 1e-9))
        left.discard(key)

    return folder, check, left


def study_of(source, **options):
    return on.evaluate(source, **options).reader_study


def each_reader(study):
    return [x.value for mean in study.modalities.values() for x in mean.readers.values()]


def covariances(study):
    return [study.components[key] for key in ("var_error", "cov1", "cov2", "cov3")]


@pytest.fixture
def van_dyke():
    names = pl.col("observer").str.extract_groups(r"t(?<Treatment>\d)_r(?<Reader>\d)")
    table = pl.read_csv(reference("van_dyke")[0] / "data.csv")
    return table.with_columns(names).unnest("observer")


def test_van_dyke(van_dyke):
    _, check, left = published("van_dyke")
    study = study_of(van_dyke)
    (gap,), both = study.differences, "mrmc.random_readers_random_cases"
    check("auc", each_reader(study))
    check("mrmc.treatment_means", [mean.value for mean in study.modalities.values()])
    check("mrmc.difference_t1_minus_t2", gap.value)
    for key, value in study.components.items():
        check(f"mrmc.{key}", value)
    for key, value in {"f": study.test.f, "ddf": gap.df, "p": gap.p, "se": gap.se}.items():
        check(f"{both}.{key}", value)
    check(f"{both}.ci95", gap.ci)
    for name, mean in study.modalities.items():
        check(f"{both}.ci95_t{name}", mean.ci)
    study = study_of(van_dyke, fixed="readers")
    check("mrmc.fixed_readers.chi2", study.test.chi2)
    check("mrmc.fixed_readers.p", study.test.p)
    check("mrmc.fixed_readers.ci95", study.differences[0].ci)
    study = study_of(van_dyke, fixed="cases")
    check("mrmc.fixed_cases.f", study.test.f)
    check("mrmc.fixed_cases.p", study.test.p)
    assert not [key for key in left if key.startswith("mrmc")]


def test_mrmcaov_and_sizing(van_dyke):
    _, check, left = published("van_dyke_mrmc")
    for name, within, options in (
        ("delong", None, {"method": "delong"}),
        ("unbiased", None, {"method": "unbiased"}),
        ("sensitivity", None, {"figure": "sensitivity", "threshold": 3}),
        ("cases_in_readers", "Reader", {"method": "jackknife"}),
        ("cases_in_treatments", "Treatment", {"convention": "hillis"}),
    ):
        ids = pl.concat_str("case", within or pl.lit(""), separator="/")
        study = study_of(van_dyke.with_columns(ids), **options)
        check(f"{name}.var_cov1_cov2_cov3", covariances(study))
        check(f"{name}.f_ddf_p", study.test.f, study.test.df[1], study.test.p)
        check(f"{name}.se_ci95", study.differences[0].se, *study.differences[0].ci)
    check("delong.t1_ci95", study_of(van_dyke, method="delong").modalities["1"].ci)
    (gap,) = study_of(van_dyke, fixed="readers").differences
    check("fixed_readers.se_of_each_readers_difference", [x.se for x in gap.readers.values()])
    for name, fixed, cases in (
        ("random_readers_random_cases", None, 165),
        ("fixed_readers", "readers", 131),
        ("fixed_cases", "cases", 53),
    ):
        (sizing,) = study_of(van_dyke, fixed=fixed, effect=0.043800322, plan=(10, cases)).sizing
        (plan,) = sizing.plans
        check(f"sizing.{name}.power_noncentrality", plan.power, plan.noncentrality)
    assert not left


def test_viper():
    folder, check, left = published("viper")
    tables = pl.read_csv(folder / "data.csv").partition_by("study", as_dict=True)
    for (name,), table in tables.items():
        study = study_of(table)
        means, (gap,) = [*study.modalities.values()], study.differences
        check(f"{name}.auc_ffdm_sfm", [x.value for x in means])
        check(f"{name}.variance_ffdm_sfm", [x.se**2 for x in means])
        check(f"{name}.variance_of_difference", gap.se**2)
        check(f"{name}.mle_variance_of_difference", gap.variance.mle)
        check(f"{name}.df_ffdm_sfm_difference", [x.df for x in (*means, gap)])
        check(f"{name}.reader_auc_ffdm", [x.value for x in means[0].readers.values()])
        (gap,) = study_of(table, convention="imrmc").differences
        check(f"{name}.p", gap.p)
        check(f"{name}.ci95_ffdm_minus_sfm", gap.ci)
        check(f"{name}.paper_difference_se_ci95", gap.value, gap.se, *gap.ci)
        study = study_of(table.with_columns(rating="recall"), figure="sensitivity", threshold=1)
        found = *(x.value for x in study.modalities.values()), study.differences[0].se ** 2
        check(f"{name}.sensitivity_ffdm_sfm_variance_of_difference", found)

    film = tables["screeningHighP",].filter(modality="SFM")
    study = study_of([film, folder / "standalone.csv"], margin=0.05)
    (readers, alone), (gap,) = study.modalities.values(), study.differences
    (test,) = study.non_inferiority
    check("standalone.auc_algorithm_sfm", alone.value, readers.value)
    check("standalone.se_and_t_at_margin_0.05", gap.se, test.t)
    check("standalone.p_doubled", 2 * test.p)
    check("standalone.variance_algorithm", alone.se**2)
    shared = (readers.se**2 + alone.se**2 - gap.se**2) / 2
    check("standalone.variance_sfm_covariance_difference", readers.se**2, shared, gap.se**2)
    check("standalone.moments_sfm", readers.variance.moments)
    assert test.shown and not left


def test_cad_against_readers():
    _, check, left = published("rjafroc_cad_vs_readers")
    table = reference("rjafroc_cad_lroc")[0] / "data.csv"
    for figure in ("auc", "alroc", "pcl"):
        for name, fixed in (("fixed_cases", "cases"), ("random_cases", None)):
            (gap,) = study_of(table, algorithm="CAD", figure=figure, fixed=fixed).differences
            check(f"{figure}.{name}.difference_ci95", gap.value, *gap.ci)
            check(f"{figure}.{name}.t_df_p", gap.value / gap.se, gap.df, gap.p)
        check(f"{figure}.{name}.var_error_cov2", gap.variance.one_reader, gap.variance.shared)
    assert not left


@pytest.mark.parametrize("name", ["rjafroc_froc_weights", "rjafroc_froc_tomosynthesis"])
def test_free_response(name):
    folder, check, left = published(name)
    tables = [folder / "marks.csv", folder / "truth.csv"]
    for figure in {"AFROC", *(key for key in left if "." not in key)}:
        check(figure, each_reader(study_of(tables, figure=figure)))
    if left:
        study = study_of(tables)
        (gap,) = study.differences
        check("mrmc.wAFROC.var_cov1_cov2_cov3", covariances(study))
        check("mrmc.wAFROC.f_ddf_p", study.test.f, study.test.df[1], study.test.p)
        check("mrmc.wAFROC.bt_minus_dm_se_ci95", gap.value, gap.se, *gap.ci)
        check("mrmc.wAFROC.ci95_each_modality", [x.ci for x in study.modalities.values()])
    assert not left


def test_luna16():
    folder, check, left = published("luna16_deeplung")
    tables = [folder / name for name in ("marks.csv.gz", "lesions.csv", "cases.csv")]
    rules = {"max_marks": 100, "ignore": folder / "ignored.csv.gz"}
    (mean,) = (study := study_of(tables, figure="cpm", **rules)).modalities.values()
    check("cpm", mean.value)
    for key in ("sensitivity", "sensitivity_precise"):
        check(key, [*mean.froc.values()])
    check("sensitivity_of_all_marks", each_reader(study_of(tables, figure="max_llf", **rules)))
    assert ": 186." in study.notes[0] and ": 5,308." in study.notes[1] and not left


def test_other_programs_files():
    folder, check, left = published("reader_study_files")
    for name in ("rocCr.xlsx", "VanDyke.xlsx", "dataset02.imrmc"):
        check(f"{name}.auc", each_reader(study_of(folder / name)))
    check("frocCr.xlsx.wAFROC", each_reader(study := study_of(folder / "frocCr.xlsx")))
    squares = (study.components[key] for key in ("ms_t", "ms_tr"))
    check("frocCr.xlsx.wAFROC.var_cov1_cov2_cov3_ms_t_ms_tr", *covariances(study), *squares)
    for name, arms in (("mrmcInput.csv", "ffdm_sfm"), ("input.imrmc", "a_b")):
        study = study_of(folder / name, convention="imrmc")
        found = *(x.value for x in study.modalities.values()), study.differences[0].se ** 2
        check(f"{name}.auc_{arms}_variance_of_difference", found)
    # Its first reader finds four of five lesions, all rated above every normal case.
    assert each_reader(study_of(folder / "lroc.xlsx"))[0] == pytest.approx(0.8) and not left
