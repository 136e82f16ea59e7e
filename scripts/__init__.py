# SPDX-License-Identifier: MIT
"""What ./dev runs."""
