"""Spaces of points: one file each, behind the interface of `space.Space`."""
