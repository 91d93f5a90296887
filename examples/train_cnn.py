"""Trains a convolutional network with batch norm on digits. It needs the bench extra."""

import torch
from digits import train
from torch import nn


def network():
    def layer(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()

    return nn.Sequential(
        nn.Unflatten(1, (1, 8)),
        *layer(1, 32),
        *layer(32, 64),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(1024, 10),
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    train(network(), epochs=3)
