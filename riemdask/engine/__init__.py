"""Lift functions of one NumPy block to NumPy, Dask and xarray: a map and a tree reduction."""
