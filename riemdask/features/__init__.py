"""Items to points, as scikit-learn transformers."""
