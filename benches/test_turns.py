import itertools
import unittest
from collections import Counter

from turns import Turns


class TurnsTest(unittest.TestCase):
    def test_each_follows_each_other_about_equally_often_and_never_itself(self) -> None:
        for count in (2, 3, 4, 5, 12):
            turns, runners = Turns[int](), list(range(count))
            rounds = [turns.next_round(runners) for _ in range(10 * (count - 1))]
            self.assertEqual([sorted(order) for order in rounds], [runners] * len(rounds))
            pairs = Counter(itertools.pairwise(itertools.chain(*rounds)))
            self.assertEqual(set(pairs), set(itertools.permutations(runners, 2)))
            self.assertLessEqual(set(pairs.values()), {8, 9, 10, 11, 12})

    def test_the_last_one_left_still_gets_its_turns(self) -> None:
        turns = Turns[str]()
        self.assertEqual([turns.next_round(list(names)) for names in ("ab", "b", "")], [["a", "b"], ["b"], []])
