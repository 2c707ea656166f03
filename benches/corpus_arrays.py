"""The kinds of the corpus that are arrays of numbers."""

import random
from collections.abc import Generator

import numpy as np

SIDE = 19
POINTS = SIDE * SIDE
NEIGHBOURS = [
    [
        (r + dr) * SIDE + c + dc
        for dr, dc in ((-1, 0), (1, 0), (0, -1), (0, 1))
        if 0 <= r + dr < SIDE and 0 <= c + dc < SIDE
    ]
    for r in range(SIDE)
    for c in range(SIDE)
]


def group_at(board: list[int], start: int) -> tuple[list[int], set[int]]:
    """The stones joined to `start`, and their liberties."""
    stones, liberties = [start], set()
    for stone in stones:
        for point in NEIGHBOURS[stone]:
            if board[point] == 0:
                liberties.add(point)
            elif board[point] == board[start] and point not in stones:
                stones.append(point)
    return stones, liberties


def go_features(board: list[int], colour: int, moves: list[int]) -> bytes:
    """Planes: 3 of stone colour, 1 of ones, and 8 each of liberties, recency and captures."""
    planes = np.zeros((POINTS, 28), np.float32)
    stones = np.array(board)
    planes[:, 0], planes[:, 1], planes[:, 2], planes[:, 3] = stones == colour, stones == -colour, stones == 0, 1
    liberty_count = np.zeros(POINTS, int)
    seen: set[int] = set()
    for point, stone in enumerate(board):
        if stone and point not in seen:
            group, liberties = group_at(board, point)
            seen.update(group)
            liberty_count[group] = min(len(liberties), 8)
            if stone == -colour and len(liberties) == 1:
                planes[liberties.pop(), 19 + min(len(group), 8)] = 1
    alive = np.flatnonzero(liberty_count)
    planes[alive, 3 + liberty_count[alive]] = 1
    for age, move in enumerate(reversed(moves[-8:])):
        planes[move, 12 + age] = 1
    return bytes(planes.data)


def go_positions(seed: int) -> Generator[bytes, None, None]:
    rng = random.Random(seed)
    while True:
        board, colour = [0] * POINTS, 1
        moves: list[int] = []
        for _ in range(rng.randint(180, 280)):
            near = [p for m in moves[-3:] for p in NEIGHBOURS[m] if board[p] == 0]
            move = rng.choice(near if near and rng.random() < 0.6 else [p for p in range(POINTS) if board[p] == 0])
            board[move] = colour
            for point in [*NEIGHBOURS[move], move]:
                if board[point] == -colour or point == move:
                    group, liberties = group_at(board, point)
                    for stone in [] if liberties else group:
                        board[stone] = 0
            moves.append(move)
            colour = -colour
            yield go_features(board, colour, moves)


def bfloat16_weights(seed: int) -> Generator[bytes, None, None]:
    rng = np.random.default_rng(seed)
    while True:
        tensor = rng.standard_normal(4 << 20, np.float32) * np.float32(rng.uniform(0.01, 0.06))
        yield (tensor.view(np.uint32) >> 16).astype("<u2").tobytes()
