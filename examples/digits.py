"""What train_lstm.py and train_cnn.py share: scikit-learn's digits, and training checked against PyTorch."""

import numpy as np
import torch
from sklearn.datasets import load_digits

import tilewright as tw

BATCH, COMPARED_STEPS = 64, 50
LEARNING_RATE = 3e-3


def digits():
    """8x8 images and their labels: four fifths to train on, and a fifth held out."""
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    images, labels, cut = (data.images[order] / 16).astype("float32"), data.target[order], len(order) * 4 // 5
    return (images[:cut], labels[:cut]), (images[cut:], labels[cut:])


def pytorch_step(model, optimizer, *batch):
    *inputs, labels = map(torch.from_numpy, batch)
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(*inputs), labels)
    loss.backward()
    optimizer.step()
    return loss.item()


def train(model, epochs):
    (images, labels), (held_images, held_labels) = digits()
    # A model is imported as it evaluates. The trainer turns dropout and batch norm on for its steps.
    sizes = [{0: torch.export.Dim("batch")}]
    module = tw.from_torch(model.eval(), torch.from_numpy(images[:BATCH]), dynamic_shapes=sizes)
    trainer = tw.Trainer(module, "cross_entropy", tw.training.Adam(LEARNING_RATE))

    optimizer, gaps = torch.optim.Adam(model.train().parameters(), LEARNING_RATE), []
    for rows in np.random.default_rng(1).integers(len(images), size=(COMPARED_STEPS, BATCH)):
        batch = images[rows], labels[rows]
        gaps.append(abs(trainer.step(*batch) - pytorch_step(model, optimizer, *batch)))
    print(f"the first {COMPARED_STEPS} losses are within {max(gaps):.1e} of PyTorch's")
    assert max(gaps) < 1e-3

    trainer.fit(images, labels, epochs=epochs, batch_size=BATCH)
    trainer.learning_rate /= 10
    losses = trainer.fit(images, labels, epochs=2, batch_size=BATCH)
    accuracy = np.mean(trainer.predict(held_images).argmax(1) == held_labels)
    print(f"after {trainer.steps} steps the loss is {losses[-1]:.4f}, and held-out accuracy {accuracy:.1%}")
    assert accuracy >= 0.95
