import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import nbfast

DESIGN = "~ batch + condition"
DESEQ = f"deseq counts.tsv samples.csv --design '{DESIGN}' --out out --no-check --no-report"
DRUG, HEAT = ("condition", "drug", "control"), ("condition", "heat", "control")


def assert_holds(name, expected):
    found = pd.read_csv(Path("out", name), sep="\t", index_col=0, float_precision="round_trip")
    assert list(found.index) == list(expected.index)
    assert [name for name in found if not name.endswith("_permutation")] == list(expected.columns)
    for column, values in expected.items():
        if values.dtype.kind in "if":
            np.testing.assert_allclose(found[column], values, rtol=1e-14)
        else:
            assert list(found[column]) == list(values)


def written():
    return sorted(path.name for path in Path("out").iterdir())


@pytest.mark.parametrize(
    ("options", "fitting", "testing"),
    [
        ("--threads 1", {}, {}),
        ("--contrast condition drug heat", {}, {"contrast": ("condition", "drug", "heat")}),
        ("--coefficient batch_y_vs_x", {}, {"contrast": "batch_y_vs_x"}),
        ("--reference condition heat", {"reference": {"condition": "heat"}}, {}),
        ("--reduced '~ batch'", {"reduced": "~ batch"}, {}),
        ("--reduced '~ batch' --test wald", {}, {}),
        ("--test permutation", {}, {"test": "permutation"}),
        ("--size-factors total --min-mu 20", {"size_factors": "total", "min_mu": 20}, {}),
        ("--fit-type mean --size-factors poscounts", {"fit_type": "mean", "size_factors": "poscounts"}, {}),
        (
            "--alpha 0.01 --lfc-threshold 1 --alternative lessAbs",
            {},
            {"alpha": 0.01, "lfc_threshold": 1, "alternative": "lessAbs"},
        ),
        *[(f"--shrink {kind}", {}, {"shrink": kind}) for kind in ("normal", "apeglm", "ashr")],
    ],
)
def test_results_are_those_of_python(run, bulk, options, fitting, testing):
    run(f"{DESEQ} {options}")
    assert_holds("results.tsv", nbfast.deseq(*bulk, DESIGN, **fitting).results(**testing))


def test_several_contrasts_extra_tables_report_and_record(run, bulk):
    contrasts = "--contrast condition drug control --contrast condition heat control"
    run(f"{DESEQ.removesuffix(' --no-report')} {contrasts} --normalized --vst --rlog --save-fit")
    fit = nbfast.deseq(*bulk, DESIGN)
    drug, heat = (name for name in written() if name.startswith("results"))
    assert "drug" in drug and "heat" in heat
    assert_holds(drug, fit.results(DRUG))
    assert_holds(heat, nbfast.load("out/fit.h5ad").results(HEAT))
    for name in ("normalized_counts", "vst", "rlog"):
        assert_holds(f"{name}.tsv", getattr(fit, name)())
    assert "heat" in Path("out/report.html").read_text(encoding="utf-8")
    record = json.loads(Path("out/settings.json").read_text())
    assert (record["nbfast"], record["settings"]["design"]) == (nbfast.__version__, DESIGN)
    assert [*record["files"], "settings.json"] == sorted(written(), key="settings.json".__eq__)


def test_sheet_in_reverse_order_with_ids_in_its_last_column(run, bulk):
    bulk[1].reset_index().iloc[::-1, ::-1].to_csv("samples.csv", index=False)
    run(DESEQ)
    assert_holds("results.tsv", nbfast.deseq(*bulk, DESIGN).results())


@pytest.mark.parametrize("stray", ["DRÜG", "dru\u0308g", "\uff44rüg"])
def test_a_level_that_only_looks_different_is_no_group_of_its_own(refused, bulk, stray):
    samples = bulk[1].replace("drug", "drüg")
    samples.loc["s4", "condition"] = stray
    samples.to_csv("samples.csv")
    assert "Spell them alike" in refused(DESEQ)


def test_a_file_for_each_sample_loses_its_summary_rows(run, bulk):
    for name, column in bulk[0].items():
        Path(f"{name}.txt").write_text(column.to_csv(sep="\t", header=False) + "__no_feature\t99999\n")
    said = run(DESEQ.replace("counts.tsv", " ".join(f"{name}.txt" for name in bulk[0])))
    assert "__no_feature" in said
    assert_holds("results.tsv", nbfast.deseq(*bulk, DESIGN).results())


def test_a_layer_of_an_h5ad_gives_tables_with_genes_in_rows(run, refused, bulk):
    counts = bulk[0].T
    names = (pd.DataFrame(index=axis.astype(object)) for axis in counts.axes)
    anndata.AnnData(counts.to_numpy() / 7, *names, layers={"raw": counts.to_numpy()}).write_h5ad("c.h5ad")
    line = DESEQ.replace("counts.tsv", "c.h5ad")
    assert "use --layer raw" in refused(line)
    run(f"{line} --layer raw --vst")
    fit = nbfast.deseq(*bulk, DESIGN)
    assert_holds("results.tsv", fit.results())
    assert_holds("vst.tsv", fit.vst())


def test_fractional_counts_are_rounded_only_when_asked(run, refused, bulk):
    (bulk[0] + 0.2).to_csv("counts.tsv", sep="\t")
    assert "pass --round-counts" in refused(DESEQ)
    run(f"{DESEQ} --round-counts")
    assert_holds("results.tsv", nbfast.deseq(*bulk, DESIGN).results())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--alpha 2", "--alpha is 2"),
        ("--lfc-threshold -1", "--lfc-threshold is -1"),
        ("--alternative lessAbs", "with --lfc-threshold"),
        ("--reduced '~ batch' --lfc-threshold 1", "--test wald"),
        ("--reference dose low", "--reference names 'dose'"),
        ("--contrast condition drug control --contrast condition cold control", "'cold'"),
        ("--coefficient nothing", "'nothing'"),
        ("--strand reverse", "--strand is for STAR"),
        ("--tx2gene samples.csv", "--tx2gene is for"),
        ("--layer raw", "--layer is 'raw'"),
        ("--threads 0", "--threads"),
        ("--design '~ dose'", "'dose'"),
        ("""--design '~ open("ran", "w")'""", "formula"),
        ("""--design '~ I(__import__("os").mkdir("ran"))'""", "formula"),
        ("""--reduced '~ {open("ran", "w")}'""", "formula"),
        ("--out counts.tsv", "is a file"),
        ("--out counts.tsv/deeper", "is a file"),
    ],
)
def test_bad_options(refused, bulk, options, message):
    assert message in refused(f"{DESEQ} {options}")


def test_missing_and_swapped_files(refused, bulk):
    assert "absent.tsv does not exist" in refused(DESEQ.replace("counts.tsv", "absent.tsv"))
    assert "samples.csv" in refused(DESEQ.replace("counts.tsv samples.csv", "samples.csv counts.tsv"))


@pytest.mark.parametrize("name", ["results.tsv", "vst.tsv", "settings.json"])
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_never_replaces_an_input(refused, bulk, name, link):
    Path("out").mkdir()
    link(Path("out", name), Path("counts.tsv").absolute())
    if not Path("out", name).exists():
        pytest.skip("Wine reports success, and makes no symbolic link")
    assert "would replace the input" in refused(f"{DESEQ} --vst")


def test_files_of_earlier_runs_stay_and_are_named_every_time(run, refused, bulk):
    run(f"{DESEQ} --vst")
    for _ in range(2):
        assert "vst.tsv" in run(DESEQ).partition("earlier run")[2]
    assert json.loads(Path("out/settings.json").read_text())["files_of_earlier_runs"] == ["vst.tsv"]
    refused(f"{DESEQ} --coefficient nothing")
    assert "earlier run" not in run(f"{DESEQ} --vst")


def test_a_tilde_that_the_shell_left_is_the_home_folder(run, bulk, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    run(f"{DESEQ} --out=~/out")
    assert written() == ["results.tsv", "settings.json"]
    assert not Path("~").exists()


def test_a_likelihood_ratio_test_is_named_for_what_it_tests(run, bulk):
    said = run(f"{DESEQ} --reduced '~ batch' --contrast {' '.join(DRUG)} --contrast {' '.join(HEAT)}")
    assert written()[0] == "results_any_effect_of_condition_with_fold_change_condition_drug_vs_control.tsv"
    assert said.count("any effect of condition\nLikelihood ratio test") == 2
    assert "  up " not in said


def test_a_contrast_under_an_interaction_says_where_it_holds(run, bulk):
    crossed = DESEQ.replace("+", "*")
    assert "condition: drug vs control at batch = x" in run(f"{crossed} --contrast {' '.join(DRUG)}")
    assert "condition: drug vs control at batch = y" in run(
        f"{crossed} --contrast {' '.join(DRUG)} --at batch y"
    )
    assert_holds("results.tsv", nbfast.deseq(*bulk, "~ batch * condition").results(DRUG, at={"batch": "y"}))


def test_the_sheet_chooses_the_samples_of_a_file(run, bulk):
    counts, samples = bulk
    counts.assign(score=0.5).to_csv("counts.tsv", sep="\t")
    samples.iloc[1:].rename(index=str.upper)[::-1].to_csv("samples.csv")
    assert f"does not list: {samples.index[0]!r}" in run(DESEQ)
    expected = nbfast.deseq(counts.iloc[:, 1:], samples, DESIGN).results()
    assert_holds("results.tsv", expected.assign(score=0.5))


def test_the_check_and_the_permutation_test_run_by_default(run, bulk):
    said = run(f"{DESEQ.partition(' --no-')[0]} --contrast {' '.join(DRUG)}")
    fit, found = nbfast.deseq(*bulk, DESIGN), pd.read_csv("out/results.tsv", sep="\t", index_col=0)
    check, permuted = fit.check(DRUG), fit.results(DRUG, test="permutation")
    assert_holds("results.tsv", fit.results(DRUG))
    np.testing.assert_allclose(
        found[["pvalue_permutation", "padj_permutation"]], permuted[["pvalue", "padj"]]
    )
    assert check.summary() in said
    assert_holds("check_samples.tsv", check.samples.assign(comparison=check.comparison))
    assert_holds("check_genes.tsv", check.genes.query("padj < 0.1").assign(comparison=check.comparison))
    assert check.summary().splitlines()[1] in Path("out/report.html").read_text(encoding="utf-8")


def test_a_design_that_cannot_be_shuffled(run, refused, bulk):
    crossed = DESEQ.replace("+", "*")
    assert "There is no permutation test" in run(crossed)
    assert "permutation" not in Path("out/results.tsv").read_text()
    assert "interaction" in refused(f"{crossed} --test permutation")


def test_a_large_analysis_is_checked_only_on_request(run, bulk, monkeypatch):
    monkeypatch.setattr("nbfast.workflows.defaults.MOST_CHECKED", 1000)
    assert "Add --check" in run(DESEQ.replace("--no-check", ""))
    assert written() == ["results.tsv", "settings.json"]
    assert "Check of" in run(DESEQ.replace("--no-check", "--check"))
