# SPDX-License-Identifier: MIT
"""`ane setup`: gives the engine its node in the device tree that m1n1 boots Linux with."""


class Refusal(Exception):
    """The message says what is wrong, and what to do."""
