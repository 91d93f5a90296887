"""Tilewright, a tensor compiler."""
