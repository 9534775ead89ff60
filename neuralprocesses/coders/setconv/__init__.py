"""The set convolution, and its dense and windowed ways of being computed."""

from .coder import SetConv, growth

__all__ = ["SetConv", "growth"]
