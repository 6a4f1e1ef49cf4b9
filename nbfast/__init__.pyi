# The public names. Each is imported on first use, so that `import nbfast` costs next to nothing.
from . import datasets as datasets
from . import plot as plot
from . import pp as pp
from .bulk.checks.findings import Check as Check
from .bulk.deseq import deseq as deseq
from .bulk.dispersion.prior import DispersionPrior as DispersionPrior
from .bulk.dispersion.trend import Trend as Trend
from .bulk.fit import DeseqFit as DeseqFit
from .bulk.functions import rlog as rlog
from .bulk.functions import size_factors as size_factors
from .bulk.functions import vst as vst
from .cells.components import Components as Components
from .cells.cycle import cell_cycle as cell_cycle
from .cells.glm import GlmFit as GlmFit
from .cells.glm import glm as glm
from .cells.glm import theta_ml as theta_ml
from .cells.mayer import regularized_nb as regularized_nb
from .cells.model import CellModel as CellModel
from .cells.qc import cell_qc as cell_qc
from .cells.sctransform import sctransform as sctransform
from .core.errors import InputError as InputError
from .data.count_table import CountTable as CountTable
from .design.design import Design as Design
from .inference.table import Results as Results
from .inference.table import Summary as Summary
from .io.formats.metrics import read_metrics as read_metrics
from .io.read_counts import read_counts as read_counts
from .io.sample_sheet import read_samples as read_samples
from .smooth.loess import Loess as Loess
from .smooth.loess import loess as loess
from .workflows.by_type import PseudobulkFits as PseudobulkFits
from .workflows.by_type import pseudobulk_deseq as pseudobulk_deseq
from .workflows.loading import load as load
from .workflows.pseudobulk import Pseudobulk as Pseudobulk
from .workflows.pseudobulk import pseudobulk as pseudobulk

__version__: str
