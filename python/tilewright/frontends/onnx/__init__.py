"""The ONNX importer."""

from tilewright.frontends.onnx.importer import from_onnx

__all__ = ["from_onnx"]
