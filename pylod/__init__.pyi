from pylod import datasets as datasets
from pylod.belief.deep import DeepBeliefNet as DeepBeliefNet
from pylod.belief.rbm import RBM as RBM
from pylod.belief.sigmoid import SigmoidBeliefNet as SigmoidBeliefNet
from pylod.data.warnings import IdentifiabilityWarning as IdentifiabilityWarning
from pylod.labels.measures import ConstraintGaps as ConstraintGaps
from pylod.labels.measures import constraint_gaps as constraint_gaps
from pylod.labels.measures import lod_by_start as lod_by_start
from pylod.labels.models import CIModel as CIModel
from pylod.labels.models import ICIModel as ICIModel
from pylod.labels.models import ILModel as ILModel
from pylod.labels.models import LatentClassModel as LatentClassModel
from pylod.labels.models import SLModel as SLModel
from pylod.labels.stack import Stack as Stack
from pylod.metrics.estimate import Estimate as Estimate
from pylod.metrics.exact import latent_surprise as latent_surprise
from pylod.metrics.exact import lod as lod
from pylod.metrics.exact import mutual_information as mutual_information
from pylod.metrics.exact import virtual_probability as virtual_probability
from pylod.metrics.tables import latent_surprise_from_tables as latent_surprise_from_tables
from pylod.metrics.tables import lod_from_tables as lod_from_tables
from pylod.metrics.tables import log_likelihood_from_tables as log_likelihood_from_tables
from pylod.metrics.tables import mutual_information_from_tables as mutual_information_from_tables
from pylod.metrics.tables import virtual_probability_from_tables as virtual_probability_from_tables

__version__: str
