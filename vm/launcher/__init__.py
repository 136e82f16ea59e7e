# SPDX-License-Identifier: MIT
"""Builds and boots the virtual Mac."""
