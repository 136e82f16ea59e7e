# SPDX-License-Identifier: MIT
"""The tool's test harness, for ane fw."""

import json
from pathlib import Path

from harness import ToolTest

ROOT = Path(__file__).resolve().parents[2]
NOTES = ROOT / "firmware-notes"


def as_people_save(text):
    """The same text, by what was done to it."""
    return {
        "plain": text.encode(),
        "Notepad": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "PowerShell": text.replace("\n", "\r\n").encode("utf-16"),
        "big-endian": ("\ufeff" + text).encode("utf-16-be"),
        "old Mac": text.replace("\n", "\r").encode(),
        "no last line end": text.rstrip().encode(),
        "Latin-1 comment": ("# caf\xe9\n" + text).encode("latin-1"),
        "from a web page": text.replace(" ", "\xa0").encode(),
        "indented": ("\n\n\t " + text.replace("\n", " \n\t ")).encode(),
        "coloured": ("\x1b[1;32m" + text.replace("\n", "\x1b[0m\n")).encode(),
        "fenced": f"```text\n{text}\n```\n".encode(),
    }


class LabTest(ToolTest):
    def fw(self, *arguments, **options):
        return self.succeeds("fw", *arguments, **options).stdout.decode()

    def json(self, verb, *arguments, **options):
        return json.loads(self.fw(verb, "--json", *arguments, **options))

    def refuses(self, texts, *arguments, **options):
        return self.fails(texts, "fw", *arguments, **options)
