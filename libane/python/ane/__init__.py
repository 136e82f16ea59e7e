# SPDX-License-Identifier: MIT
"""Runs programs on the Apple Neural Engine."""
