"""What the usual names of rows and columns mean."""

from __future__ import annotations

import re

_ID_WORDS = (
    "ensembl|entrez|ncbi|hgnc|mgi|refseq|external|official|target|tracking|gene|feature|transcript|tx|mirna|"
    "probe|peak|otu|locus(?:tag)?|symbol|name|identifier|id(?:ref)?|accession|row|sample|run|cell|barcode"
)
_ID = re.compile(f"(?:(?:{_ID_WORDS})s?){{1,4}}")
_LETTERED_S = re.compile(r"[a-z]S$|[ ._-][Ss]$")  # "sampleS" follows "sampleR", and is no plural.
_ANNOTATION = re.compile(
    "(?:gene|transcript|tx|exon|exonic|feature|effective|eff|chrom|chr)?"
    "(?:length|len|width|start|end|stop|strand|version|description|biotype)(?:position|pos|bp|kb)?"
    "|chr|chrom|chromosome(?:name)?|seqnames?|entrez[a-z]*|taxid|genesize|gccontent|(?:percent|pct)[a-z]*gc[a-z]*"
)
_GROUPS = re.compile(
    "(?:patient|donor|subject|individual|person|participant|animal|mouse|pair|family|litter|cage|batch|block|"
    "plate|lane|run|pool|site|cluster|group|rep|replicate)(?:id|n|no|nr|num|number)?"
)
_TOTAL = re.compile("(?:grand|row)?(?:total|sum|mean|average)s?(?:counts?|reads)?|basemean")

_HTSEQ_ROWS = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
_TOTAL_ROWS = ("Total", "Totals", "Sum", "Grand Total", "Grand total", "Subtotal", "Mean", "Average")
STAR_ROWS = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
SUMMARY_ROWS = (
    # HTSeq wrote no underscores before 0.5.4, and R's make.names puts an X before them.
    *(prefix + name for name in _HTSEQ_ROWS for prefix in ("__", "", "X__")),
    *STAR_ROWS,
    *(spelling for name in _TOTAL_ROWS for spelling in (name, name.lower(), name.upper())),
)


def folded(name: str) -> str:
    """Make "Gene ID", "gene_id" and "gene.id" the same."""
    return re.sub(r"[\W_]+", "", name.lower())


def names_ids(name: str) -> bool:
    """Whether a column of this name holds ids, as "gene_id" and "Sample Name" do."""
    return _ID.fullmatch(folded(name)) is not None and not _LETTERED_S.search(name)


def names_annotation(name: str) -> bool:
    """Whether a column of this name describes genes, even if it holds numbers."""
    return names_ids(name) or _ANNOTATION.fullmatch(folded(name)) is not None


def names_groups(name: str) -> bool:
    """Whether numbers under this name are labels, as those of "Patient ID" and "batch" are."""
    return _GROUPS.fullmatch(folded(name)) is not None


def names_total(name: str) -> bool:
    """Whether a column of this name sums up the others."""
    return _TOTAL.fullmatch(folded(name)) is not None
