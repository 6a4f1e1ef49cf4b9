"""What the usual names of rows and columns mean."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

_ID_WORDS = (
    "ensembl|entrez|ncbi|hgnc|mgi|refseq|external|official|target|tracking|gene|feature|transcript|tx|mirna|"
    "probe|peak|otu|locus(?:tag)?|symbol|name|identifier|id(?:ref)?|accession|row|sample|run|cell|barcode"
)
_ID = re.compile(f"(?:(?:{_ID_WORDS})s?){{1,4}}")
_LETTERED_S = re.compile(r"[a-z]S$|[ ._-][Ss]$")  # "sampleS" follows "sampleR", and is no plural.
_ANNOTATION = re.compile(
    "(?:gene|transcript|tx|exon|exonic|feature|effective|eff|chrom|chr)?"
    "(?:length|len|width|start|end|stop|strand|version|description|biotype)(?:position|pos|bp|kb)?"
    "|chr|chrom|chromosome(?:name)?|seqnames?|entrez[a-z]*|taxid|genesize|(?:transcriptsupport)?level"
    "|exonnumber|(?:n|num)exons|(?:gene)?gc(?:content|percent|pct|fraction)?|(?:percent|pct)[a-z]*gc[a-z]*"
    "|log2?(?:fc|foldchange)|foldchange|lfcse|[pq]val(?:ue)?|padj|adjpval|fdr"
)
# Not sought in folded names, where the samples "WT_PM" and "d8_Tpm" would end in "tpm".
_UNIT = re.compile(r"(?<![A-Za-z])((?i:[fr]pkm)|(TPM|tpm|CPM|cpm)(_unstranded|\W*)$)")
# Elsewhere in a name these may also be a gene or a tissue, as in the samples "TPM_kd" and "norm_1".
_MAYBE_UNIT = re.compile(r"(?<![a-z])([fr]pkm|[tcr]pm|norm|normali[sz]ed|vst|rlog)(?![a-z])", re.IGNORECASE)
_GROUPS = re.compile(
    "(?:patient|donor|subject|individual|person|participant|animal|mouse|pair|family|litter|cage|batch|block|"
    "plate|lane|run|pool|site|cluster|group|rep|replicate)(?:id|n|no|nr|num|number)?"
)
_TOTAL = re.compile("(?:grand|row)?(?:total|sum|mean|average)s?(?:counts?|reads)?|basemean")

STAR_ROWS = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
# In lower case. HTSeq wrote no underscores before 0.5.4, and R's make.names puts an X before them.
_SUMMARY_ROW = re.compile(
    r"\n(?=[_xn]_|no|amb|ali|to|su[mb]|mean|aver|gran|col[su _.]|lib)"  # Nearly every id stops here.
    r"((?:x?__)?(?:no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique)"
    rf"|{'|'.join(STAR_ROWS).lower()}|lib(?:rary)?[ _.]?sizes?|(?:sub)?totals? .*"
    # Genes have such names only with a digit, as SUM1 has.
    r"|(?:grand|sub|col|column)?[ _.-]?(?:total|sum|mean|average)s?"
    r"(?:counts?|reads|[ _.:(][a-z _.:()]*)?)(?=\n)"
)
# Folded, and the surest first. GCT files keep symbols under "Description".
_SYMBOLS = (
    *("symbol", "symbols", "genesymbol", "genesymbols", "hgncsymbol", "mgisymbol"),
    *("genename", "genenames", "externalgenename", "featurename", "name", "description"),
)


def folded(name: str) -> str:
    """Make "Gene ID", "gene_id" and "gene.id" the same."""
    return re.sub(r"[\W_]+", "", name.lower())


def names_ids(name: str) -> bool:
    """Whether a column of this name holds ids, as "gene_id" and "Sample Name" do."""
    return _ID.fullmatch(folded(name)) is not None and not _LETTERED_S.search(name)


def names_annotation(name: str) -> bool:
    """Whether a column of this name describes genes, even if it holds numbers."""
    return names_ids(name) or bool(_ANNOTATION.fullmatch(folded(name)) or _UNIT.search(name))


def may_name_normalized(name: str) -> bool:
    """Whether fractions under this name are normalized values, as those of "TPM_s1" are."""
    return _MAYBE_UNIT.search(name) is not None


def sample_of(name: str) -> str:
    """What the headings "s1_count" and "TPM.s1" have in common."""
    return re.sub("(?:raw|read)?counts?", "", folded(_MAYBE_UNIT.sub("", name)))


def names_groups(name: str) -> bool:
    """Whether numbers under this name are labels, as those of "Patient ID" and "batch" are."""
    return _GROUPS.fullmatch(folded(name)) is not None


def names_total(name: str) -> bool:
    """Whether a column of this name sums up the others."""
    return _TOTAL.fullmatch(folded(name)) is not None


def summary_rows(ids: np.ndarray | pd.Index) -> np.ndarray:
    """Mark the ids that are no gene or cell, such as "__no_feature" and "Total counts"."""
    # One search of all the ids is many times faster than one of each.
    text = "\n".join(["", *ids.tolist(), ""]).lower()
    if found := set(_SUMMARY_ROW.findall(text)):
        return np.array([name.lower() in found for name in ids.tolist()])
    return np.zeros(len(ids), dtype=bool)


def symbol_headings(headings: Iterable[Any]) -> list[Any]:
    """Pick the headings of the columns that hold symbols, the surest first."""
    found = [heading for heading in headings if folded(str(heading)) in _SYMBOLS]
    return sorted(found, key=lambda heading: _SYMBOLS.index(folded(str(heading))))


def symbols(table: pd.DataFrame) -> pd.Series | None:
    """Find the genes' symbols among a table's columns, with "" for a gene that has none."""
    headings = symbol_headings(table.columns)
    if not headings:
        return None
    column = table.iloc[:, list(table.columns).index(headings[0])]
    return column.astype(object).map(str, na_action="ignore").fillna("")


def gene_names(table: pd.DataFrame) -> list[str]:
    """Name each row by its symbol, or else by its id."""
    found = symbols(table)
    ids = [str(gene) for gene in table.index]
    return ids if found is None else [symbol or gene for symbol, gene in zip(found, ids, strict=True)]
