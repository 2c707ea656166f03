"""Packs a data set into one archive, and reads it in a shuffled order with a DataLoader's workers."""

import io

import numpy
import torch
from torch.utils.data import DataLoader, Dataset

import warpack


class Samples(Dataset):
    def __init__(self, path: str) -> None:
        self.archive = warpack.open(path, cache_size=0)
        self.names = [entry.name for entry in self.archive if entry.is_file()]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int) -> tuple[torch.Tensor, int]:
        name = self.names[number]
        with self.archive.open(name) as file:
            return torch.from_numpy(numpy.load(file)), int(name.split("/")[0])


if __name__ == "__main__":
    with warpack.Writer("samples.wpk", block_size="128K", overwrite=True) as writer:
        for number in range(200):
            label, file = number % 10, io.BytesIO()
            numpy.save(file, numpy.full((3, 96, 96), label, dtype="float32"))
            writer.add(f"{label}/{number}.npy", file.getbuffer())

    count = 0
    for images, labels in DataLoader(Samples("samples.wpk"), batch_size=16, shuffle=True, num_workers=2):
        assert torch.equal(images[:, 0, 0, 0].long(), labels)
        count += len(labels)
    print(f"read {count} samples")
