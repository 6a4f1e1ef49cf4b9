"""The nbfast command."""

from __future__ import annotations

import click

from nbfast import __version__
from nbfast.cli.cell_commands import normalize, qc
from nbfast.cli.common import Commands
from nbfast.cli.demo import demo
from nbfast.cli.deseq_command import deseq
from nbfast.cli.mixed_command import mixed


@click.group(
    cls=Commands,
    commands=[demo, deseq, mixed, qc, normalize],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="nbfast")
def main() -> None:
    """Differential expression and single-cell normalization, with R's answers.

    \b
    Examples:
      nbfast demo
      nbfast deseq counts.tsv samples.csv --design '~ condition' --out results
      nbfast normalize filtered_feature_bc_matrix --out normalized.h5ad
    """
