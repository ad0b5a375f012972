"""Points to predictions."""
