# SPDX-License-Identifier: MIT
"""What every command has: help, JSON, a man page, completion, and colour only on a terminal."""

import os
import pty
import select
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import ToolTest, run_tool, sample

# The words typed, and the one way to go on.
COMPLETIONS = [("disa", "disasm"), ("fw deco", "decode"), ("fw decode --wor", "--words"),
               ("check net.hwx --stri", "--strict"), ("run --device emu", "emulator"),
               ("convert -f an", "anec"), ("completion fi", "fish"), ("info a.n", "a.npy"),
               ("run net.hwx -i a.npy b.n", "b.npy")]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    return done.stdout + done.stderr


class Manual(ToolTest):
    def need(self, program):
        if not shutil.which(program):
            self.skipTest(f"{program} is not installed")

    def script(self, shell):
        self.need(shell)
        Path("script").write_bytes(self.succeeds("completion", shell).stdout)

    def test_every_command_has_json_an_example_and_a_page(self):
        tool, *commands = self.report("manual", "-o", "man1")["commands"]
        self.assertLessEqual({"run", "asm", "fw"}, set(tool["verbs"]))
        self.assertIn("fw send", [command["name"] for command in commands])
        for command in commands:
            name = command["name"]
            with self.subTest(name):
                text = self.succeeds(*name.split(), "--help").stdout.decode()
                self.assertRegex(text, f"(?s)Examples:.*ane {name}")
                page = Path("man1", f"ane {name}.1".replace(" ", "-")).read_text()
                options = [option["name"] for option in command["options"]]
                self.assertTrue(command["verbs"] or "json" in options)
                for option in options:
                    self.assertIn("--" + option, page.replace("\\&", "").replace("\\-", "-"))
        self.fails("unknown command", "manual", "fw", "nonsense", status=2)

    def test_pages_format_cleanly(self):
        self.need("groff")
        self.succeeds("manual", "-o", "man1")
        pages = Path().glob("man1/*")
        self.assertEqual(output_of("groff", "-man", "-Tutf8", "-ww", "-z", *pages), "")
        self.assertIn("ane check net.hwx -i cat.npy",
                      output_of("groff", "-man", "-Tascii", "-P-cbou", "man1/ane-check.1"))

    def test_bash(self):
        self.script("bash")
        for typed, word in *COMPLETIONS, ("run --device = emu", "emulator"):
            self.assertEqual(output_of("bash", "-c", f"""
                . ./script; COMP_WORDS=(ane {typed}); COMP_CWORD={len(typed.split())}
                _ane; echo "${{COMPREPLY[@]}}" """), word + "\n")

    def test_fish(self):
        self.script("fish")
        asks = "".join(f"; complete -C 'ane {typed}' | head -1" for typed, _ in COMPLETIONS)
        lines = output_of("fish", "--no-config", "-c", "source script" + asks).splitlines()
        self.assertEqual([line.split("\t")[0] for line in lines], [word for _, word in COMPLETIONS])

    def test_zsh(self):
        self.script("zsh")
        keys = "autoload compinit; compinit -Du; . ./script; ane() { echo $argv[-1] >> words }\n"
        keys += "".join(f"ane {typed}\t\n" for typed, _ in COMPLETIONS) + "exit\n"
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        with subprocess.Popen(["zsh", "-fi"], stdin=theirs, stdout=theirs, stderr=theirs,
                              start_new_session=True, env=os.environ | {"TERM": "xterm"}) as zsh:
            os.close(theirs)
            os.write(ours, keys.encode())
            read_to_end(ours)
            zsh.kill()
        self.assertEqual(Path("words").read_text().split(), [word for _, word in COMPLETIONS])


def read_to_end(terminal):
    text = b""
    try:
        while select.select([terminal], [], [], 60)[0]:
            text += os.read(terminal, 4096)
    except OSError:
        pass  # the other side has closed
    return text


class Terminal(ToolTest):
    def on_terminal(self, **variables):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        run_tool("check", sample("add.hwx"), stdout=theirs,
                 env=os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables)
        os.close(theirs)
        return read_to_end(ours).replace(b"\r", b"")

    def test_colour(self):
        plain = self.succeeds("check", sample("add.hwx")).stdout
        self.assertNotIn(b"\x1b", plain)
        self.assertIn(b"\x1b[32mthe validator accepts it\x1b[0m", self.on_terminal())
        self.assertEqual(self.on_terminal(NO_COLOR="1"), plain)
        self.assertEqual(self.on_terminal(TERM="dumb"), plain)


if __name__ == "__main__":
    unittest.main()
