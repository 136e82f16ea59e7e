# SPDX-License-Identifier: MIT
# The descriptor encoder is not part of the public interface, so the demo links it in.
demo = executable('demo', 'demo.cpp', dependencies: [libane_dep, format_dep])
