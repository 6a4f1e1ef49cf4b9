"""A command replaces only the files that an earlier run recorded."""

import json
import shutil
from pathlib import Path

import h5py
import pytest

import nbfast

DESEQ = "deseq counts.tsv samples.csv --design '~ condition' --out out"
QC = "qc cells.h5ad --min-genes 90 --out out"
NORMALIZE = "normalize cells.h5ad --out out/n.h5ad"
EVERYTHING = f"{NORMALIZE} --qc --min-genes 90 --save-model"
NOT_RECORDED = "already exists, and no earlier run of nbfast recorded it"


@pytest.fixture(autouse=True)
def inputs(bulk, cells, tmp_path):
    (tmp_path / "out").mkdir()


@pytest.mark.parametrize(
    ("line", "names"),
    [
        (
            f"{DESEQ} --normalized --vst --rlog --save-fit",
            "results.tsv check_samples.tsv check_genes.tsv "
            "normalized_counts.tsv vst.tsv rlog.tsv fit.h5ad report.html settings.json",
        ),
        (QC, "qc.tsv filtered.h5ad report.html settings.json"),
        (EVERYTHING, "n.h5ad n.model.h5ad n.qc.tsv n.report.html"),
    ],
)
def test_each_output_is_checked_before_any_work_and_replaced_once_recorded(run, refused, line, names):
    for name in names.split():
        Path("out", name).write_text('{"files": ["mine"]}')
        # Counts that are missing would be the first thing that the work met.
        without_counts = line.replace("counts.tsv", "absent.tsv").replace("cells.h5ad", "absent.h5ad")
        assert f"{Path('out', name)} {NOT_RECORDED}" in refused(without_counts)
        Path("out", name).unlink()
    for _ in range(2):
        run(line)
        assert sorted(path.name for path in Path("out").iterdir()) == sorted(names.split())


def test_files_that_are_not_written_may_be_the_users(run):
    for name in ("vst.tsv", "report.html", "results.tsv", "n.qc.tsv"):
        Path("out", name).write_text("mine")
    said = run(f"{DESEQ} --no-report --contrast condition drug control --contrast condition heat control")
    assert "earlier run" not in said + run(f"{NORMALIZE} --no-report")
    assert sum(path.read_bytes() == b"mine" for path in Path("out").iterdir()) == 4


def test_a_record_covers_only_its_own_files(run, refused):
    run(f"{DESEQ} --no-report")
    Path("out/vst.tsv").write_text("mine")
    run(f"{DESEQ} --no-report")
    assert f"vst.tsv {NOT_RECORDED}" in refused(f"{DESEQ} --no-report --vst")
    run(f"{NORMALIZE} --no-report")
    nbfast.sctransform("cells.h5ad").save("out/n.model.h5ad")
    assert f"n.model.h5ad {NOT_RECORDED}" in refused(f"{NORMALIZE} --save-model")


def test_a_file_named_after_a_contrast_is_spared(run, refused):
    line = f"{DESEQ} --no-report --contrast condition drug control --contrast condition heat control"
    run(line)
    Path("out/settings.json").unlink()
    assert NOT_RECORDED in refused(line)


def test_a_copy_of_an_output_is_the_users(run, refused):
    run(f"{NORMALIZE} --no-report")
    shutil.copy("out/n.h5ad", "analysis.h5ad")
    assert f"analysis.h5ad {NOT_RECORDED}" in refused("normalize cells.h5ad --out analysis.h5ad")


def test_companions_stay_recorded_through_runs_that_do_not_write_them(run):
    run(f"{EVERYTHING} --no-report")
    for _ in range(2):
        assert "n.model.h5ad" in run(f"{NORMALIZE} --no-report").partition("earlier run")[2]
    run(f"{EVERYTHING} --no-report".replace("n.h5ad", "n.zarr"))


def test_a_rerun_after_the_output_alone_was_deleted(run):
    run(NORMALIZE)
    Path("out/n.h5ad").unlink()
    run(NORMALIZE)


def test_the_record_of_the_first_release_counts(run):
    run(f"{EVERYTHING} --no-report")
    settings = {"out": "elsewhere/n.h5ad", "qc": True, "save_model": True, "no_report": True}
    with h5py.File("out/n.h5ad", "r+") as file:
        file["uns/nbfast/record"][()] = json.dumps({"command": "normalize", "settings": settings})
    run(f"{EVERYTHING} --no-report")
