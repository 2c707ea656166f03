"""What a test does on a machine that cannot run it."""

import os
import unittest


def skip_without(what: str) -> None:
    """Fails under WARPACK_REQUIRE_ALL=1, and otherwise skips the rest of the test."""
    if os.environ.get("WARPACK_REQUIRE_ALL") == "1":
        raise AssertionError(f"WARPACK_REQUIRE_ALL=1, but this test cannot run without {what}")
    raise unittest.SkipTest(f"it cannot run without {what}")
