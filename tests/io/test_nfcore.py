"""The merged tables of nf-core/rnaseq."""

import pytest

from nbfast.core.errors import InputError
from nbfast.io.read_counts import read_counts

COUNTS = "gene_id\tgene_name\ta\tb\ng1\tX\t2.5\t7.999\ng2\tY\t0\t4.2\n"
LENGTHS = "gene_id\tgene_name\tb\ta\ng3\tZ\t5\t5\ng2\tY\t400\t0\ng1\tX\t200.5\t100\n"


@pytest.mark.parametrize("prefix", ["salmon.merged.", "GSE1_"])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_lengths_beside_the_counts_are_joined_by_name(write, prefix, suffix):
    write(f"{prefix}gene_lengths.tsv{suffix}", LENGTHS)
    table = read_counts(write(f"{prefix}gene_counts.tsv", COUNTS))
    assert table.to_dict("list") == {"a": [2, 0], "b": [8, 4]}
    assert table.lengths.to_dict() == {"a": {"g1": 100, "g2": 1}, "b": {"g1": 200.5, "g2": 400}}


@pytest.mark.parametrize("kind", ["scaled", "length_scaled"])
def test_scaled_counts_get_no_lengths(write, kind):
    write("salmon.merged.gene_lengths.tsv", LENGTHS)
    assert read_counts(write(f"salmon.merged.gene_counts_{kind}.tsv", COUNTS)).lengths is None


def test_folder_of_merged_tables(write, tmp_path):
    for kind in ("counts", "counts_scaled", "tpm"):
        write(f"salmon.merged.gene_{kind}.tsv", COUNTS)
    write("salmon.merged.gene_lengths.tsv", LENGTHS)
    assert read_counts(tmp_path).lengths.loc["g1", "a"] == 100


def test_lengths_of_another_kind_are_left_alone(write):
    write("gene_lengths.tsv", "gene_id\tlength\ng1\t5\n")
    assert read_counts(write("gene_counts.tsv", "gene_id\tgene_name\ta\ng1\tX\t3\n")).lengths is None


@pytest.mark.parametrize(("old", "new"), [("g2", "g9"), ("b", "c")])
def test_lengths_of_another_run_are_refused(write, old, new):
    write("salmon.merged.gene_lengths.tsv", LENGTHS.replace(old, new))
    with pytest.raises(InputError, match=f"no lengths for '{old}'"):
        read_counts(write("salmon.merged.gene_counts.tsv", COUNTS))


def test_lengths_are_not_taken_for_counts(write):
    with pytest.raises(InputError, match="not a whole number"):
        read_counts(write("salmon.merged.gene_lengths.tsv", LENGTHS.replace("400", "4000")))


def test_two_runs_keep_their_lengths(write):
    write("1/salmon.merged.gene_lengths.tsv", LENGTHS)
    second = "gene_id\tgene_name\tc\ng2\tY\t{}\ng1\tX\t{}\n"
    paths = [
        write("1/salmon.merged.gene_counts.tsv", COUNTS),
        write("2/salmon.merged.gene_counts.tsv", second.format(1, 2)),
    ]
    with pytest.raises(InputError, match=r"no lengths beside .*2.salmon"):
        read_counts(paths)
    write("2/salmon.merged.gene_lengths.tsv", second.format(70, 80))
    assert read_counts(paths).lengths.loc["g1"].to_dict() == {"a": 100, "b": 200.5, "c": 80}
