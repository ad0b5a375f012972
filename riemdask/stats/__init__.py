"""The loops that drive a space over the engine: means, distances and moments."""
