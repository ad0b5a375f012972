from .model import HybridPCA as HybridPCA
