"""What a check found, and its verdict in words."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbfast.core.errors import counted, listed

# Leaving a sample out is worth a sentence if it changes the calls by this factor, and by this many.
DECISIVE, FEWEST_CHANGED = 2, 10
MOST_NAMED = 10
USE_PERMUTATION = (
    'Use the permutation test: test="permutation" in Python, or padj_permutation from the command.'
)


class Verdict(str):
    """Text that a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """What `DeseqFit.check` found.

    Attributes
    ----------
    samples
        By sample. `distance` is how far it lies from what the design predicts, as a multiple of the median
        sample's. `level` is its label in the tested factor, and `looks_like` is the same unless another level
        clearly fits better. `is_outlier` marks those, and a distance of 2 or more. `calls_without` is the
        number of calls when it is left out. What could not be checked, or was not tried, is missing.
    genes
        By gene: `padj`, the `worst_padj` of that and every omission tried, and the `worst_sample` to leave
        out. A gene that an omission leaves without a `padj` counts as 1.
    shuffled_calls
        The number of calls, all of them false, for each shuffle of the labels.
    calls, alpha, comparison
        The number of real calls, at `padj` below `alpha`, and what was tested.
    """

    samples: pd.DataFrame
    genes: pd.DataFrame
    shuffled_calls: np.ndarray
    calls: int
    alpha: float
    comparison: str
    _can_tell_levels: bool
    _can_permute: bool
    _why_no_shuffles: str

    def summary(self) -> str:
        """Give the verdict in a few sentences, with what could not be checked."""
        return Verdict("\n".join(_sentences(self)))

    def __repr__(self) -> str:
        return str(self.summary())


def _sentences(check: Check) -> list[str]:
    title = f"Check of {check.comparison}, with {counted(check.calls, 'call')} at padj < {check.alpha:g}."
    found = [title, *_of_samples(check), *_of_omissions(check), *_of_shuffles(check)]
    gaps = _gaps(check)
    return [*found, f"Not checked: {'; '.join(gaps)}."] if gaps else found


def _of_samples(check: Check) -> list[str]:
    samples, found = check.samples.sort_values("distance", ascending=False), []
    is_mislabelled = mislabelled(samples)
    moved, distant = samples[is_mislabelled], samples[samples["is_outlier"] & ~is_mislabelled]
    if len(moved):
        each = [
            f"{str(row.Index)!r} is labelled {row.level!r} and looks like {row.looks_like!r}"
            for row in moved.head(MOST_NAMED).itertuples()
        ]
        more = f"; and {len(moved) - len(each)} more" if len(moved) > len(each) else ""
        found.append(
            f"{'; '.join(each)}{more}. Look for a mistake in the labels, or a batch that the design leaves "
            "out."
        )
    if len(distant):
        low, high = (f"{value:.1f}" for value in distant["distance"].iloc[[-1, 0]])
        is_one = len(distant) == 1
        found.append(
            f"{counted(len(distant), 'sample')} {'is an outlier' if is_one else 'are outliers'}, "
            f"{high if low == high else f'{low} to {high}'} times as far from what the design predicts as "
            f"the typical sample: {listed(distant.index, MOST_NAMED)}. "
            f"Look at {'its' if is_one else 'their'} quality and identity."
        )
    if not found and samples["distance"].notna().any():
        found.append(
            f"No sample is an outlier{', and none looks like another group' * check._can_tell_levels}."
        )
    return found


def _of_omissions(check: Check) -> list[str]:
    calls, without = check.calls, check.samples["calls_without"].dropna()
    if without.empty:
        return []
    found, kept = [], int((check.genes["worst_padj"] < check.alpha).sum())
    if calls and len(without) == len(check.samples):
        found.append(f"{kept:,} of the calls hold whichever one sample is left out.")
    elif calls:
        found.append(
            f"{kept:,} of the calls hold whichever one of the {len(without):,} most suspect samples is left "
            "out."
        )
    # A small study loses many calls without any one sample, so a loss is measured against the usual one.
    usual, most, fewest = min(calls, without.median()), without.max(), without.min()
    if most >= max(DECISIVE * calls, calls + FEWEST_CHANGED):
        found.append(f"Without {str(without.idxmax())!r} there are far more calls: {most:,.0f}.")
    if usual >= max(DECISIVE * fewest, fewest + FEWEST_CHANGED):
        found.append(f"Without {str(without.idxmin())!r} the calls fall to {fewest:,.0f}.")
    return [" ".join(found)] if found else []


def _of_shuffles(check: Check) -> list[str]:
    shuffled = check.shuffled_calls
    if not len(shuffled):
        return []
    median = int(np.median(shuffled))
    found = (
        f"Shuffled labels give a median of {counted(median, 'call')}, and {shuffled.max():,} at most, in "
        f"{counted(len(shuffled), 'shuffle')}."
    )
    if median <= check.alpha * check.calls:
        return [f"{found} That is no reason to doubt the p-values."]
    remedy = USE_PERMUTATION if check._can_permute else "Confirm the calls that matter in more samples."
    return [f"{found} Those are all false, so these p-values cannot be trusted. {remedy}"]


def _gaps(check: Check) -> list[str]:
    samples, gaps = check.samples, []
    alone = samples.index[samples["distance"].isna()]
    if len(alone) == len(samples):
        gaps.append("outliers, as there are too few replicates or genes")
    elif len(alone):
        gaps.append(f"{listed(alone)}, which no other sample predicts")
    if samples["level"].isna().all():
        gaps.append("labels, as no factor is tested")
    elif not check._can_tell_levels and len(alone) < len(samples):
        gaps.append("labels, as the groups are too alike overall to tell a sample's group from its counts")
    elif not check._can_tell_levels:
        gaps.append("labels, for the same reason")
    if samples["calls_without"].isna().all():
        gaps.append("the calls without each sample")
    elif (n_untried := int(samples["calls_without"].isna().sum())) > 0:
        gaps.append(f"the calls without each of {counted(n_untried, 'other sample')}")
    if check._why_no_shuffles:
        gaps.append(f"shuffled labels, as {check._why_no_shuffles}")
    return gaps


def mislabelled(samples: pd.DataFrame) -> pd.Series:
    """Mark the samples of a check that look like a level other than their own."""
    return samples["looks_like"].notna() & (samples["looks_like"] != samples["level"])
