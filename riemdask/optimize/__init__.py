"""Gradient methods on manifolds, and the likelihoods that they minimise."""
