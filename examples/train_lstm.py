"""Trains an LSTM that reads a digit row by row. It needs the bench extra."""

import torch
from digits import train
from torch import nn


class Reader(nn.Module):
    def __init__(self, hidden=128):
        super().__init__()
        self.lstm, self.classes = nn.LSTM(8, hidden, batch_first=True), nn.Linear(hidden, 10)

    def forward(self, images):
        _, (last, _) = self.lstm(images)
        return self.classes(last[0])


if __name__ == "__main__":
    torch.manual_seed(0)
    train(Reader(), epochs=30)
