"""Read DESeq2's output in reference/deseq, and repeat the calls of its options.R in nbfast."""

import gzip
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import nbfast
from nbfast.inference.wald import NULLS

FOLDER = Path(__file__).parent / "reference" / "deseq"


class Stored:
    """A data set with R's output, as `cases[case][field]`."""

    def __init__(self, name, folder=FOLDER):
        self.counts = pd.read_csv(folder / f"{name}_counts.csv.gz", index_col=0)
        self.samples = pd.read_csv(folder / f"{name}_samples.csv", index_col=0)
        self.cases = {}
        with gzip.open(folder / f"{name}.txt.gz", "rt") as lines:
            self.design, self.reduced, *contrast = next(lines).rstrip("\n").split("\t")
            for line in lines:
                case, field, *numbers = line.split()
                self.cases.setdefault(case, {})[field] = np.array(numbers, float)
        self.contrast = tuple(contrast) if len(contrast) == 3 else contrast[0]
        row, column = np.indices(self.counts.shape) + 1
        self.pattern = pattern = (row * 37 + column * 101 + row * column * 7) % 97 / 96
        is_common = (self.counts.to_numpy() > 0).sum(axis=1, keepdims=True) > 3
        self.weights = np.select([(pattern < 0.04) & is_common, pattern < 0.08], [0, 0.004], 2 * pattern)
        self.factors = 0.6 + column[0] % 5 / 4
        self.lengths = 500 + 10 * (row % 200) + 400 * pattern
        self.new_counts = self.counts.iloc[:, ::-1] // 2 + (row % 7 == 0)

    def run(self, **options):
        return nbfast.deseq(self.counts, self.samples, **{"design": self.design, **options})

    @cached_property
    def fit(self):
        return self.run()

    def table(self, case):
        """Return the fit and the results of a case."""
        fit = self.fit
        options = self._fit_options().get(case)
        if options:
            fit = self.run(**options)
        return fit, fit.results(**{"contrast": self.contrast, **self._result_options().get(case, {})})

    def _fit_options(self):
        matrix = self.fit.design.matrix
        n_reduced = len(self.run(reduced=self.reduced).reduced.names) if "matrix_lrt" in self.cases else 0
        weighted, never_replace = {"weights": self.weights}, {"min_replicates_for_replace": None}
        return {
            "lrt": {"reduced": self.reduced},
            "lrt_intercept": {"reduced": "~ 1"},
            "lrt_then_wald": {"reduced": self.reduced},
            "local": {"fit_type": "local"},
            "mean": {"fit_type": "mean"},
            "poscounts": {"size_factors": "poscounts"},
            "control_genes": {"control_genes": self.counts.index[::3]},
            "given_vector": {"size_factors": self.factors},
            "given_matrix": {"size_factors": 0.5 + self.pattern},
            "lengths": {"lengths": self.lengths},
            "lengths_poscounts": {"lengths": self.lengths, "size_factors": "poscounts"},
            "weights": weighted,
            "weights_lrt": {**weighted, "reduced": "~ 1"},
            "weights_t": {**weighted, **never_replace},
            "weights_beta_prior": {**weighted, "beta_prior": True},
            "use_t": never_replace,
            "threshold_t": never_replace,
            "other_levels_weights": weighted,
            "min_mu": {**never_replace, "min_mu": 1e-6},
            "min_mu_lrt": {**never_replace, "min_mu": 1e-6, "reduced": self.reduced},
            "total": {"size_factors": "total"},
            "replace_from_3": {"min_replicates_for_replace": 3},
            "never_replace": never_replace,
            "beta_prior": {"beta_prior": True},
            "other_levels_beta_prior": {"beta_prior": True},
            "matrix": {"design": matrix},
            "matrix_lrt": {"design": matrix, "reduced": matrix[:, :n_reduced]},
        }

    def _result_options(self):
        names = self.fit.design.names
        options = {
            "lrt_then_wald": {"test": "wald"},
            "weights_t": {"use_t": True},
            "use_t": {"use_t": True},
            "matrix": {"contrast": None},
            "matrix_lrt": {"contrast": None},
            "by_name": {"contrast": names[-1]},
            "by_vector": {"contrast": np.arange(len(names)) / 2},
            "by_lists": {"contrast": ([names[-1]], [names[-2]])},
            "normal_by_levels": {"shrink": "normal"},
            "normal_by_name": {"contrast": names[-1], "shrink": "normal"},
            **{f"threshold_{name}": {"lfc_threshold": 0.4, "alternative": name} for name in NULLS},
            "threshold_t": {"lfc_threshold": 0.4, "use_t": True},
            "at_last_level": {"at": {"strain": "wt"}},
            "cooks_given": {"cooks_cutoff": 0.7},
            "cooks_off": {"cooks_cutoff": False},
            "filter_off": {"independent_filtering": False},
            "alpha": {"alpha": 0.01},
        }
        if isinstance(self.contrast, tuple):
            factor, above, below = self.contrast
            others = {"contrast": (factor, *sorted(set(self.samples[factor]))[:-3:-1])}
            options |= {
                "reversed": {"contrast": (factor, below, above)},
                "other_levels": others,
                "other_levels_weights": others,
                **{f"other_levels_{n}": {**others, "lfc_threshold": 0.4, "alternative": n} for n in NULLS},
                "other_levels_beta_prior": others,
                "other_levels_normal": {**others, "shrink": "normal"},
            }
        return options

    def values(self, case):
        """Return a transformed or scaled table's first and last sample, end to end."""
        return self._transformed(*case.split("_")).to_numpy()[:, [0, -1]].T.ravel()

    def _transformed(self, function, *words):
        if function == "scaled":
            fit = self.run(lengths=self.lengths) if "lengths" in words else self.fit
            if words[0] == "normalized":
                return fit.normalized_counts()
            if words[0] == "fpm":
                return fit.fpm(robust="totals" not in words)
            return fit.fpkm(None if "lengths" in words else self.lengths[:, 0], robust="totals" not in words)
        if words == ("of", "fit"):
            return getattr(self.fit, function)(blind=False)
        if words == ("weights", "design"):
            return getattr(self.run(weights=self.weights), function)(blind=False)
        if words == ("frozen",):
            return getattr(self.fit, function)(self.new_counts, blind=False, size_factors=self.factors / 2)
        if words == ("lengths",):
            options = {"lengths": self.lengths, "fit_type": "local" if function == "vst" else "parametric"}
        elif words == ("weights",):
            options = {"weights": self.weights}
        else:
            options = {"fit_type": words[0], "blind": words[1] == "blind"}
        return getattr(nbfast, function)(self.counts, self.samples, self.design, **options)


stored = cache(Stored)


def every_case():
    """List the data set, the name and the fields of each stored case."""
    names = sorted(path.name.removesuffix(".txt.gz") for path in FOLDER.glob("*.txt.gz"))
    return [(name, case, fields) for name in names for case, fields in stored(name).cases.items()]
