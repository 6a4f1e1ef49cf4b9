"""The library's messages name Python arguments. On the command line they name the options."""

from __future__ import annotations

import re

# Each pattern holds enough of its sentence that it does not match a name from the user's files.
_SAME_NAME = (
    r"^(alpha|lfc_threshold|min_genes|n_sd|layer|strand|tx2gene|reference|batch|run|theta)(?= (is|names) )"
)
_REWORDINGS = (
    (r"^(extra_)?regressors(?= names )", "--regress"),
    (r", or give a value for each of the [\d,]+ cells", ", or add a table of cells with --metrics"),
    (r"^tx2gene and strand", "--tx2gene and --strand"),
    (r"give tx2gene \(--tx2gene\)", "give --tx2gene"),
    (r"pass round_counts=True \(--round-counts\)", "add --round-counts"),
    (r"\b(layer|alternative)=(?=['\"])", r"--\1 "),
    (r"only an AnnData has layers", "only an h5ad or zarr has layers"),
    (r"with lfc_threshold\.", "with --lfc-threshold."),
    (r"no lfc_threshold, alternative or use_t", "no --lfc-threshold or --alternative"),
    (r"with `reference`", "with --reference"),
    (r"by the coefficient's name", "with --coefficient"),
    (r", or pass (min_replicates_for_replace=None|s_genes and g2m_genes)", ""),
    (r", or lower min_cells", ""),
    (r"or pass theta\.", "or add --theta."),
    (r"lower min_genes from", "lower --min-genes from"),
    (r"for instance by keeping those that pass cell_qc", "with --qc"),
    (r"Set strand to", "Set --strand to"),
    (r"with genome=", "with --genome"),
    (r"Leave genome out", "Leave --genome out"),
)


def with_options(message: str) -> str:
    """Name options in the place of arguments."""
    message = re.sub(_SAME_NAME, lambda argument: "--" + argument[0].replace("_", "-"), message)
    for pattern, rewording in _REWORDINGS:
        message = re.sub(pattern, rewording, message)
    return message
