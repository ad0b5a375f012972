"""Compiled linear algebra on NumPy arrays, one matrix per SIMD lane."""
