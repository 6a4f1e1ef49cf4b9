"""Heavy libraries load only when they are needed."""

import subprocess
import sys

import nbfast


def loaded_by(program):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_importing_the_package_loads_no_dependency():
    heavy = {"numpy", "pandas", "scipy", "anndata", "formulaic", "matplotlib", "click"}
    assert not loaded_by("import nbfast") & heavy


def test_a_bulk_analysis_loads_only_what_it_uses():
    loaded = loaded_by("import nbfast; nbfast.deseq(*nbfast.datasets.pasilla(), '~ condition').results()")
    assert not loaded & {"scipy.stats", "scipy.optimize", "anndata", "h5py", "matplotlib", "dask", "tqdm"}


def test_every_public_name_resolves():
    assert all(getattr(nbfast, name).__doc__ for name in nbfast.__all__)
    assert not hasattr(nbfast, "missing")
