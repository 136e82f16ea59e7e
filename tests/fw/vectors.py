# SPDX-License-Identifier: MIT
"""The protocol's bytes, built without the command table, and traces of them."""

import struct

BOOT, STOP, COMMAND, REPLY, MESSAGE, REQUEST, ANSWER, LOG, SECTION, RINGS, LOST = range(1, 12)
NO_ID = 0xffffffff


def words(size, values):
    """`values` maps offsets to 32-bit words."""
    data = bytearray(size)
    for offset, value in values.items():
        struct.pack_into("<I", data, offset, value)
    return bytes(data)


def command(wire_id, *body, status=0):
    return struct.pack(f"<IHH{len(body)}I", 0, wire_id, status, *body)


GENERIC = words(0x208, {0: 1, 4: 16, 0x204: 3}) + b"".join(
    words(0x30, {0: 1, 4: buffer, 8: output, 0x10: output + 1, 0x20: 0x8000, 0x28: 0xffff})
    for buffer, output in ((5, 0), (6, 0), (4, 1)))
OPERATION = struct.pack("<10I", 1, 0, 0, 3, 4, 5, 5, 4, 6, 6).ljust(0x410, b"\0")
PROCEDURE = struct.pack("<14I", 1, 0, 0x18, 0, 0x20, 0, 1, 3, 0, 0, 1, 0, NO_ID, 4)
PROPERTIES = words(0x28, {0: 1, 0xc: 1, 0x20: 0x104})
TEXT = words(0x104, {0x10: 0x3d0000, 0x18: 0x2a, 0xf8: 0x22808542})
SECTIONS = {1: GENERIC, 2: bytes(0x4000), 3: TEXT, 4: OPERATION, 5: PROCEDURE, 7: PROPERTIES}
ADDRESSES = {section: 0xfa000000 + 0x8000 * i for i, section in enumerate(SECTIONS)}
INIT = words(0x174, {0: 0xff800000, 8: 0xff7a0000, 0x10: 0x500000, 0x18: 0xfb00000,
                     0x20: 0xfc000000, 0x28: 0x1800000, 0x50: 0x10441, 0x58: 0xff7c0000,
                     0x60: 0x40000, 0x68: 0x40, 0xf0: 1, 0x12c: 4})


def load_program(program=NO_ID):
    records = [words(0x30, {0: 1, 4: n, 0x18: ADDRESSES[n], 0x20: len(SECTIONS[n])}
                     if n in SECTIONS else {}) for n in range(1, 10)]
    return command(0x200) + b"".join(records) + struct.pack("<Q", program)


def call(program=0, process=0):
    return words(0x60, {4: 0x204, 8: program, 0xc: process, 0x18: 2, 0x20: 0xadd0, 0x28: 3}) + \
        b"".join(words(0x30, {0: 1, 4: buffer, 8: buffer == 4, 0x18: 0xf9000000 + 0x10000 * i,
                              0x20: 0x8000}) for i, buffer in enumerate((5, 6, 4)))


def event(state, program=0, process=0):
    return struct.pack("<IIQ4IQ", 0x40004, 0x300, 0xadd0, program, process, 0, state, 0)


def rings():
    area = bytearray(0x10440)
    channels = [("TERMINAL", 2, 0x300), ("IO", 0, 16), ("DEBUG", 0, 8), ("BUF_H2T", 0, 64),
                ("BUF_T2H", 1, 64), ("SHAREDMALLOC", 1, 8), ("IO_T2H", 1, 64),
                ("DATA_CHAIN_H2T", 0, 16)]
    at = 0x800
    for bit, (name, kind, slots) in enumerate(channels):
        struct.pack_into("<64sIIQQ", area, 0x100 * bit, name.encode(), kind, bit, slots,
                         0xff7a0000 + at)
        at += 64 * slots
    struct.pack_into("<3Q", area, 0xc800, 0xfbf00001, 16, 0)
    struct.pack_into("<3Q", area, 0xc840, 0xfbf00000, 12, 12)
    return bytes(area)


def record(kind, data=b"", slot=(0, 0, 0)):
    return struct.pack("<IIQ3Q", kind, len(data), 1000, *slot) + data + bytes(-len(data) % 8)


def exchange(sent, reply=None):
    return record(COMMAND, sent) + record(REPLY, reply or sent)


def loading(program, process):
    return b"".join(record(SECTION, b"" if n == 2 else data, (ADDRESSES[n], len(data), n))
                    for n, data in SECTIONS.items()) + \
        exchange(load_program(), load_program(program)) + \
        exchange(command(0x202, program, NO_ID), command(0x202, program, process))


def running(program, process):
    """The first event overtakes the reply."""
    return record(COMMAND, call(program, process)) + \
        record(MESSAGE, event(0, program, process)) + record(REPLY, call(program, process)) + \
        record(MESSAGE, event(1, program, process))


def trace(*records, version=1, more_header=b""):
    body = b"".join(records)
    return struct.pack("<8s4IQ", b"ANETRACE", version, 32 + len(more_header), 0x6021, 0,
                       len(body)) + more_header + body


ONE_RUN = [
    record(BOOT, INIT, (0x6021, 1 << 40, 0)), record(COMMAND, command(3, 0, 0)),
    record(REQUEST, slot=(0, 0x200000, 0x45585050)), record(ANSWER, slot=(0xfb000001, 0, 10)),
    record(REPLY, command(3, 24000000, 0)), record(LOG, b"up\r\n\0"), loading(7, 9), running(7, 9),
    exchange(command(0x203, 7, 9)), exchange(command(0x201, 7)),
    record(COMMAND, command(0xb, status=0xa55a)), record(STOP),
]
