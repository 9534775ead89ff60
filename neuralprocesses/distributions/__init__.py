"""Predictions: plain values with no parameters."""
