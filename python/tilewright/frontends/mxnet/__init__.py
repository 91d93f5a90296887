"""The MXNet importer. It reads MXNet's files itself."""

from tilewright.frontends.mxnet.importer import from_mxnet

__all__ = ["from_mxnet"]
