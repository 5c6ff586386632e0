"""The codecs against the manuals' packets and the vendors' SDKs, and on damaged streams."""

import json

import dynamixel_sdk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotrl_drivers.buses.bridge.codec import BridgeCodec
from robotrl_drivers.buses.dynamixel.codec import DynamixelCodec, crc
from robotrl_drivers.buses.dynamixel.registers import DYNAMIXEL
from robotrl_drivers.buses.feetech.codec import FeetechCodec
from robotrl_drivers.buses.feetech.registers import FEETECH
from robotrl_drivers.buses.framing import PING, Packet

DXL, STS = DynamixelCodec(), FeetechCodec()
CODECS = st.sampled_from([DXL, STS, BridgeCodec()])
# Bytes that make headers and need stuffing.
AWKWARD = st.lists(st.sampled_from([0xFF, 0xFF, 0xFD, 0x00, 0x55, 0xA5, 0x5A, 0x07]), max_size=40).map(bytes)
PACKETS = st.builds(Packet, st.integers(0, 252), st.integers(0, 0x92), AWKWARD)


@pytest.fixture(scope="module")
def manual(shared):
    entries = json.loads((shared / "packets.json").read_text())
    return {(entry["protocol"], entry["name"]): entry for entry in entries if entry["protocol"] != "maestro"}


def test_requests_encode_as_in_the_manuals(manual):
    goal, move = DYNAMIXEL["goal"], bytes.fromhex("0008 0000 e803")
    ours = {
        ("dynamixel2", "ping"): DXL.encode(1, PING),
        ("dynamixel2", "ping_broadcast"): DXL.encode(254, PING),
        ("dynamixel2", "read"): DXL.read(1, DYNAMIXEL["position"].address, 4),
        ("dynamixel2", "write"): DXL.write(1, goal.address, goal.pack(512)),
        ("dynamixel2", "stuffed_write"): DXL.write(1, goal.address, goal.pack(-131073)),
        ("dynamixel2", "stuffed_write_three_times"): DXL.write(1, 634, b"\xff\xff\xfd" * 3 + b"\xff"),
        ("dynamixel2", "sync_read"): DXL.sync_read(b"\1\2", 132, 4),
        ("dynamixel2", "sync_write"): DXL.sync_write(116, 4, b"\1" + goal.pack(150) + b"\2" + goal.pack(170)),
        ("feetech", "read"): STS.read(1, FEETECH["position"].address, 2),
        ("feetech", "write_id_broadcast"): STS.write(254, FEETECH["id"].address, b"\1"),
        ("feetech", "write"): STS.write(1, FEETECH["goal"].address, move),
        ("feetech", "sync_write"): STS.sync_write(42, 6, b"".join(bytes([n]) + move for n in (1, 2, 3, 4))),
        ("feetech", "sync_read"): STS.sync_read(b"\1\2", 56, 8),
    }
    assert {key: bytes.fromhex(manual[key]["bytes"]) for key in ours} == ours


def test_every_packet_in_the_manuals_decodes_and_encodes_again(manual):
    assert len(manual) > 50
    for (protocol, name), entry in manual.items():
        codec, frame = DXL if protocol == "dynamixel2" else STS, bytes.fromhex(entry["bytes"])
        (packet,), rest, junk = codec.split(frame, 100)
        assert (codec.encode(*packet), rest, junk) == (frame, b"", 0), name
        if "unstuffed_body" in entry:
            assert bytes([packet.code]) + packet.params == bytes.fromhex(entry["unstuffed_body"]), name
        if "manual_bytes" in entry:
            assert codec.split(bytes.fromhex(entry["manual_bytes"]), 100)[0] == []


@pytest.mark.parametrize(
    ("protocol", "name", "start", "error", "values"),
    [
        ("dynamixel2", "read_status", 132, 0, {"position": 166}),
        ("dynamixel2", "status_alert", 132, 0x80, {"position": 2048}),
        ("dynamixel2", "status_access_error", 0, 7, {}),
        (
            "dynamixel2",
            "stuffed_status_across_fields",
            126,
            0,
            {"current": 0, "velocity": -1, "position": 253},
        ),
        ("dynamixel2", "stuffed_status_current_velocity", 126, 0, {"current": -1, "velocity": -3}),
        ("feetech", "read_status", 56, 0, {"position": 1304}),
        ("feetech", "sync_read_status_id2", 56, 0, {"position": 2047, "voltage": 119, "temperature": 35}),
    ],
)
def test_replies_mean_what_the_manuals_say(manual, protocol, name, start, error, values):
    family = DYNAMIXEL if protocol == "dynamixel2" else FEETECH
    reply = family.codec.reply(family.codec.split(bytes.fromhex(manual[protocol, name]["bytes"]), 20)[0][0])
    assert reply.error == error
    assert {name: family[name].unpack(reply.data, start) for name in values} == values


def test_signs_are_as_the_tables_say():
    assert crc(b"123456789") == 0xFEE8
    assert FEETECH["velocity"].pack(-50) == bytes([50, 0x80])
    assert FEETECH["duty"].unpack(bytes([0x2C, 0x05]), 60) == -300


@given(AWKWARD)
def test_dynamixel_stuffing_and_crc_agree_with_the_sdk(params):
    sdk, frame = dynamixel_sdk.PacketHandler(2.0), DXL.encode(3, 3, params)
    plain = [0xFF, 0xFF, 0xFD, 0, 3, len(params) + 3, 0, 3, *params, 0, 0]
    assert list(frame[:-2]) == sdk.addStuffing(plain)[: len(frame) - 2]
    assert sdk.updateCRC(0, list(frame), len(frame) - 2) == int.from_bytes(frame[-2:], "little")


def decode(codec, stream, cuts):
    packets, pending = [], b""
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        found, pending, _ = codec.split(pending + stream[start:end], 40)
        packets += found
        assert len(pending) < 80
    return packets


@given(CODECS, st.lists(PACKETS, max_size=6), st.lists(st.integers(0, 300)))
def test_a_stream_decodes_alike_however_it_is_split(codec, packets, cuts):
    stream = b"".join(codec.encode(*packet) for packet in packets)
    assert decode(codec, stream, cuts) == decode(codec, stream, range(len(stream))) == packets


@given(CODECS, st.binary(min_size=24, max_size=24), st.data())
def test_no_flipped_bit_becomes_a_reading_and_the_next_frame_survives(codec, data, draw):
    first, second = codec.encode(5, 0x55, data), Packet(6, 0x55, bytes(range(24)))
    for bit in range(8 * len(first)):
        damaged = bytearray(first)
        damaged[bit // 8] ^= 1 << bit % 8
        stream = bytes(damaged) + codec.encode(*second) + bytes(40)
        assert [p for p in codec.split(stream, 24)[0] if len(p.params) == 24] == [second]
    assert second in decode(codec, stream, draw.draw(st.lists(st.integers(0, 100))))


@given(CODECS, st.binary(max_size=200) | AWKWARD, st.lists(st.integers(0, 200)))
def test_any_noise_is_survived(codec, noise, cuts):
    wanted = Packet(9, 2, b"\1\2\3")
    assert wanted in decode(codec, noise + bytes(70) + codec.encode(*wanted), cuts)
