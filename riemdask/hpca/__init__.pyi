from .model import HybridPCA as HybridPCA
from .power import log_power as log_power
from .regions import scalp_regions as scalp_regions
