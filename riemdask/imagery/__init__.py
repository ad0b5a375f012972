"""Satellite image time series: cubes, labelled samples and maps."""
