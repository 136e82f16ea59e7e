# SPDX-License-Identifier: MIT
"""Reads flattened device trees."""

import struct

from . import Refusal

MAGIC = b"\xd0\x0d\xfe\xed"
HEADER_SIZE = 40
BEGIN_NODE, END_NODE, PROPERTY, NOP, END = 1, 2, 3, 4, 9


class Tree:
    """A tree whose properties can be edited in place, which libfdt's tools cannot do."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self.data = bytearray(data)
        # For each node's path, the offset and size of each property. The root's path is empty.
        self.nodes: dict[str, dict[str, tuple[int, int]]] = {}
        try:
            if not data.startswith(MAGIC) or self.word(4) > len(data):
                raise ValueError
            self._parse()
        except (LookupError, ValueError, struct.error):
            raise Refusal(f"{name} is not a device tree, or is damaged") from None

    def _parse(self) -> None:
        offset, strings = self.word(8), self.word(12)
        names: list[str] = []
        while (token := self.word(offset)) != END:
            offset += 4
            if token == BEGIN_NODE:
                names.append(self._text(offset))
                self.nodes["/".join(names)] = {}
                offset += len(names[-1]) + 1
            elif token == END_NODE:
                names.pop()
            elif token == PROPERTY:
                size, name = self.word(offset), self._text(strings + self.word(offset + 4))
                self.nodes["/".join(names)][name] = (offset + 8, size)
                offset += 8 + size
            elif token != NOP:
                raise ValueError
            offset += -offset % 4

    def _text(self, offset: int) -> str:
        return self.data[offset:self.data.index(0, offset)].decode("ascii")

    def word(self, offset: int) -> int:
        return int(struct.unpack_from(">I", self.data, offset)[0])

    def set_word(self, offset: int, value: int) -> None:
        struct.pack_into(">I", self.data, offset, value % 2**32)

    def get(self, node: str, name: str) -> bytes | None:
        if name not in self.nodes.get(node, {}):
            return None
        offset, size = self.nodes[node][name]
        return bytes(self.data[offset:offset + size])

    def cells(self, node: str, name: str) -> list[int]:
        value = self.get(node, name) or b""
        return [int.from_bytes(value[at:at + 4], "big") for at in range(0, len(value), 4)]

    def strings(self, node: str, name: str) -> list[str]:
        return split_strings(self.get(node, name) or b"")

    def phandles(self) -> dict[str, int]:
        return {node: cells[0] for node in self.nodes if (cells := self.cells(node, "phandle"))}

    def is_enabled(self, node: str) -> bool:
        return is_enabled(self.strings(node, "status"))

    def engines(self) -> list[str]:
        """The enabled ones."""
        return [node for node in self.nodes
                if is_engine(self.strings(node, "compatible")) and self.is_enabled(node)]


def split_strings(value: bytes) -> list[str]:
    return [text for text in value.decode("ascii", "replace").split("\0") if text]


def is_enabled(status: list[str]) -> bool:
    return status in ([], ["okay"], ["ok"])


def is_engine(compatible: list[str]) -> bool:
    return any(name.startswith("apple,t") and name.endswith("-ane") for name in compatible)
