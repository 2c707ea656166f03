"""The order of a race's rounds. A command's time depends on the state in which the one before it left the memory."""

from collections import Counter
from collections.abc import Hashable
from typing import Generic, TypeVar

Runner = TypeVar("Runner", bound=Hashable)


class Turns(Generic[Runner]):
    """Lets each runner follow each of the others about equally often."""

    def __init__(self) -> None:
        self.last: Runner | None = None
        self.followed: Counter[tuple[Runner | None, Runner]] = Counter()

    def next_round(self, runners: list[Runner]) -> list[Runner]:
        orders = [self._starting_with(first, runners) for first in runners if first != self.last]
        order = min(orders, key=lambda order: sum(self.followed[pair] for pair in self._pairs(order)), default=runners)
        self.followed.update(self._pairs(order))
        self.last = order[-1] if order else None
        return order

    def _starting_with(self, first: Runner, runners: list[Runner]) -> list[Runner]:
        order = [first]
        while waiting := [runner for runner in runners if runner not in order]:
            order.append(min(waiting, key=lambda runner: self.followed[order[-1], runner]))
        return order

    def _pairs(self, order: list[Runner]) -> list[tuple[Runner | None, Runner]]:
        return list(zip([self.last, *order], order, strict=False))
