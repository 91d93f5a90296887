"""Training steps that run as one native call. See `Trainer`."""

from tilewright.training.optimizers import SGD, Adam, AdamW, Optimizer
from tilewright.training.trainer import Trainer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "Trainer"]
