# SPDX-License-Identifier: MIT
"""ane fw extract and ane fw identify, on the virtual Mac's stand-ins for Apple's images."""

import hashlib
import os
import unittest
import zipfile
from pathlib import Path

from lab import LabTest
from vm.launcher import firmware

SELENE, BIA = "t602x_ane0_fw_selene_rc4x", "h14_ane_fw_bia_j4xx"
SELENE_HASH = "a9c4b771294a6b115624d9480a6248d0899a1681a575e865070b87a3248427bc"
STYX_HASH = "7f906d11897cb930e5c8bfc155b50c44d803f8a64fcf9ee99152109f3a304f34"
INSTALL = ("-C", "firmware", "--allow-unknown")
IMAGES = {SELENE: firmware.generate(firmware.SELENE), BIA: firmware.generate(firmware.BIA)}


def der(tag, body):
    size = bytes([len(body)]) if len(body) < 0x80 else b"\x83" + len(body).to_bytes(3, "big")
    return bytes([tag]) + size + body


def im4p(payload, kind=b"anef"):
    return der(0x30, der(0x16, b"IM4P") + der(0x16, kind) + der(0x16, b"1") + der(4, payload))


def installed(name):
    return Path("firmware/apple/ane", name + ".macho")


def with_hash(digest):
    return {**os.environ, "FIXED_HASH": digest, "LD_PRELOAD": os.environ["ANE_FIXED_HASH"],
            "ASAN_OPTIONS": "verify_asan_link_order=0"}


class Images(LabTest):
    def archive(self, prefix="", start=0, compression=zipfile.ZIP_DEFLATED):
        with open("r.ipsw", "wb") as file:
            file.write(b"PK\3\4" if start else b"")
            file.seek(start)
            with zipfile.ZipFile(file, "w", compression) as archive:
                archive.writestr("BuildManifest.plist", "")
                for name, image in IMAGES.items():
                    archive.writestr(f"{prefix}Firmware/ane/{name}.im4p", im4p(image))
        return Path("r.ipsw")

    def assert_both_installed(self):
        for name, image in IMAGES.items():
            self.assertEqual(installed(name).read_bytes(), image)
            installed(name).unlink()

    def test_identify_goes_by_content(self):
        image = IMAGES[BIA]
        for container, data in {"mach-o": image, "im4p": im4p(image),
                                "img4": der(0x30, der(0x16, b"IMG4") + im4p(image))}.items():
            Path(SELENE).write_bytes(data)
            found, = self.json("identify", SELENE)["images"]
            self.assertEqual(
                [found[key] for key in ("container", "size", "sha256", "known", "layout")],
                [container, len(image), hashlib.sha256(image).hexdigest(), False, "bia"])

    def test_a_known_hash_needs_no_option_and_is_never_replaced(self):
        Path("i").write_bytes(im4p(IMAGES[SELENE] + b"!"))
        self.assertIn("selene from macOS 13.5, for M2 Pro",
                      self.fw("extract", "i", "-C", "firmware", env=with_hash(SELENE_HASH)))
        self.assertEqual(installed(SELENE).read_bytes(), IMAGES[SELENE] + b"!")
        self.refuses("remove it first", "extract", self.archive(), *INSTALL,
                     env=with_hash(SELENE_HASH))
        self.assertIn("for M1, which needs no", self.fw("identify", "i", env=with_hash(STYX_HASH)))

    def test_an_unknown_hash_is_refused(self):
        self.refuses(["unknown image", hashlib.sha256(IMAGES[SELENE]).hexdigest(), "13.5",
                      "--allow-unknown"], "extract", self.archive(), "-C", "firmware")

    def test_from_an_archive_or_its_folder(self):
        self.fw("extract", self.archive(), *INSTALL, umask=0o077)
        self.assertEqual(installed(BIA).stat().st_mode & 0o777, 0o644)
        self.assertEqual([image["written"] for image in
                          self.json("extract", "r.ipsw", *INSTALL)["images"]], [False, False])
        self.assert_both_installed()
        self.fw("extract", self.archive(prefix="packed again/"), *INSTALL)
        self.assert_both_installed()
        with zipfile.ZipFile("r.ipsw") as archive:
            archive.extractall()
        self.fw("extract", "packed again", *INSTALL)
        self.assert_both_installed()

    def test_from_beyond_4_gib_of_a_sparse_archive(self):
        self.fw("extract", self.archive(start=13 << 30), *INSTALL)
        self.assert_both_installed()

    def test_bad_sources_install_nothing(self):
        image = IMAGES[SELENE]
        whole = self.archive(compression=zipfile.ZIP_STORED).read_bytes()
        for data, message in [
                (b"", "it is empty"), (b"<!DOCTYPE html>", "not a firmware image"),
                (im4p(image)[:-1], "cut short"), (im4p(image, b"ispf"), "of type 'ispf'"),
                (im4p(b"bvx2" + image), "compressed or encrypted"), (image[:1 << 20], "truncated"),
                (image.replace(b"GKTS", b"XXXX"), "places to patch"),
                (whole[:len(whole) // 2], "download did not finish"),
                (whole[:200000] + b"X" + whole[200001:], "is damaged"),
                (whole.replace(b".im4p", b".im4x"), "no firmware for the M2 family")]:
            with self.subTest(message):
                Path("source").write_bytes(data)
                self.refuses(message, "extract", "source", *INSTALL)
        self.refuses("holds no image", "extract", ".", *INSTALL)

    def test_both_or_neither(self):
        installed(BIA).mkdir(parents=True)
        self.refuses("Is a directory", "extract", self.archive(), *INSTALL)


if __name__ == "__main__":
    unittest.main()
