# SPDX-License-Identifier: MIT
"""Merges an overlay into a board's device tree, and checks the result.

Stock trees have no symbols, so our overlays label existing nodes in order to refer to them. Some
versions of fdtoverlay then renumber those nodes, which cuts their other users off. So the overlay
is pointed at the existing numbers first.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import Refusal
from .fdt import NOP, Tree

# A list of references, and the property that says how many cells follow each.
REFERENCES = {"interrupt-parent": None, "memory-region": None, "iommus": "#iommu-cells",
              "power-domains": "#power-domain-cells"}
# All that an overlay may change in a node that is in use.
CHANGEABLE = {"status", "reg"}


def _target(overlay: Tree, node: str) -> str:
    """Where a node of the overlay ends up."""
    fragment, _, rest = node.partition("/__overlay__")
    return overlay.strings(fragment, "target-path")[0].rstrip("/") + rest


def _keep_phandles(overlay: Tree, existing: dict[str, int]) -> None:
    shift = max(existing.values(), default=0)  # which fdtoverlay adds to each local reference
    replacements = {}
    for node, phandle in overlay.phandles().items():
        if (target := _target(overlay, node)) in existing:
            replacements[phandle] = existing[target] - shift
            value = overlay.nodes[node]["phandle"][0]
            for offset in range(value - 12, value + 4, 4):
                overlay.set_word(offset, NOP)
    for node, properties in overlay.nodes.items():
        for name in properties if node.startswith("/__local_fixups__") else ():
            value = overlay.nodes[node.removeprefix("/__local_fixups__")][name][0]
            for cell in (value + entry for entry in overlay.cells(node, name)):
                overlay.set_word(cell, replacements.get(overlay.word(cell), overlay.word(cell)))


def _damage(before: Tree, after: Tree) -> Iterator[str]:
    """What the rest of the machine has lost."""
    for node, properties in before.nodes.items():
        for name in properties:
            old, new = before.get(node, name), after.get(node, name)
            unused = not before.is_enabled(node) and name != "phandle"
            if new is None or (new != old and name not in CHANGEABLE and not unused):
                yield f"{name} of {node or '/'} has changed"
        # A window may only grow.
        old_reg, new_reg = before.cells(node, "reg"), after.cells(node, "reg")
        if before.is_enabled(node) and (old_reg[:-1] != new_reg[:-1] or old_reg > new_reg):
            yield f"reg of {node} has moved or shrunk"
    if len(set(after.phandles().values())) != len(after.phandles()):
        yield "two nodes have one phandle"


def _strays(before: Tree, after: Tree) -> Iterator[str]:
    """An overlay creates whatever it names, so a node that a kernel has renamed comes out empty."""
    def place(node: str) -> tuple[str, str]:
        parent, _, name = node.rpartition("/")
        return parent, name.partition("@")[2]

    taken = {place(node): node for node in before.nodes if "@" in node and after.is_enabled(node)}
    for node in sorted(after.nodes.keys() - before.nodes.keys()):
        if place(node)[1] and after.get(node, "compatible") is None:
            yield f"the tree has no {node}"
        elif place(node)[1] and place(node) in taken:
            yield f"{taken[place(node)]} is at the address of {node}"


def _broken_references(tree: Tree, node: str, depth: int = 0) -> Iterator[str]:
    nodes = {phandle: path for path, phandle in tree.phandles().items()}
    for name, count in REFERENCES.items():
        cells = tree.cells(node, name)
        while cells and depth < 16:
            target = nodes.get(cells.pop(0))
            if not target or not tree.is_enabled(target) or (
                    count and not tree.cells(target, count)):
                yield f"{name} of {node} leads to no usable node"
                break
            del cells[:tree.cells(target, count)[0] if count else 0]
            yield from _broken_references(tree, target, depth + 1) if count else ()


def merge(board: Tree, compiled_overlay: bytes) -> Tree:
    overlay = Tree(compiled_overlay, "the overlay")
    _keep_phandles(overlay, board.phandles())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "board").write_bytes(board.data)
        (scratch / "overlay").write_bytes(overlay.data)
        try:
            done = subprocess.run(["fdtoverlay", "-i", "board", "-o", "merged", "overlay"],
                                  cwd=scratch, capture_output=True, text=True, check=False)
        except FileNotFoundError:
            raise Refusal("fdtoverlay is missing; install dtc (on Debian, "
                          "device-tree-compiler)") from None
        if done.returncode:
            raise Refusal(f"the overlay does not fit {board.name}: {done.stderr.strip()}")
        merged = Tree((scratch / "merged").read_bytes(), f"the copy of {board.name}")

    problems = [*_damage(board, merged), *_strays(board, merged)]
    problems += [problem for node in merged.engines()
                 for problem in _broken_references(merged, node)]
    if problems or not merged.engines():
        raise Refusal(f"the overlay does not fit {board.name}: "
                      f"{problems[0] if problems else 'it adds no engine'}. "
                      "Please report this, with the kernel's version")
    return merged
