"""The codecs against the manuals' packets and the vendors' SDKs, and on damaged streams."""

import json

import dynamixel_sdk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotrl_drivers.buses.bridge.codec import BridgeCodec
from robotrl_drivers.buses.dynamixel.codec import DynamixelCodec, crc
from robotrl_drivers.buses.dynamixel.registers import DYNAMIXEL
from robotrl_drivers.buses.dynamixel1.registers import DYNAMIXEL1
from robotrl_drivers.buses.feetech.codec import FeetechCodec
from robotrl_drivers.buses.feetech.registers import FEETECH
from robotrl_drivers.buses.framing import PING, Packet
from robotrl_drivers.buses.hiwonder.registers import HIWONDER
from robotrl_drivers.buses.maestro import codec as maestro
from robotrl_drivers.buses.opencat import codec as opencat
from robotrl_drivers.buses.scs.registers import SCS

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


def test_protocol_1_and_scs_packets_are_as_the_e_manual_and_feetechs_sdk_have_them():
    def moves(family, names, rows):
        data = b"".join(
            bytes([id]) + b"".join(map(lambda n, v: family[n].pack(v), names, row))
            for id, row in rows.items()
        )
        return STS.sync_write(family["goal"].address, 2 * len(names), data)

    ours = {
        "FF FF 01 04 02 2B 01 CC": STS.read(1, DYNAMIXEL1["temperature"].address, 1),
        "FF FF FE 0E 83 1E 04 00 10 00 50 01 01 20 02 60 03 67": moves(
            DYNAMIXEL1, ("goal", "speed_cap"), {0: (0x010, 0x150), 1: (0x220, 0x360)}
        ),
        "FF FF FE 12 83 2A 06 01 02 00 00 00 03 E8 02 00 14 00 00 03 E8 4D": moves(
            SCS, ("goal", "travel_time", "speed_cap"), {1: (512, 0, 1000), 2: (20, 0, 1000)}
        ),
        "FF FF FE 04 03 18 00 E2": DYNAMIXEL1.release_all,
    }
    assert list(map(bytes.fromhex, ours)) == list(ours.values())


def test_hiwonders_packets_are_as_its_manuals_rules_give_them():
    codec, goal, position = HIWONDER.codec, HIWONDER["goal"], HIWONDER["position"]
    assert codec.write(1, goal.address, goal.pack(500 + (1000 << 16))).hex() == "5555010701f401e80316"
    request = codec.read(1, position.address, 2)
    assert request.hex() == "555501031cdf"
    assert HIWONDER.release_all.hex() == "5555fe041f00de"
    echo, *replies = codec.split(request + bytes.fromhex("555501051cec01f0 555501051cfbffe3"), 4)[0]
    assert codec.reply(echo) is None
    assert [position.unpack(codec.reply(each).data, position.address) for each in replies] == [492, -5]


def test_a_maestros_commands_are_as_in_pololus_guide():
    assert maestro.setting(maestro.TARGET, 2, 1500 * maestro.PER_US).hex() == "8402702e"
    assert maestro.setting(maestro.SPEED, 5, 140).hex() == "87050c01"
    orders, rest = maestro.split(bytes.fromhex("aa0c0400702e aa0d0400702e 9f02030000702e ff0580 8401"))
    assert [(code, arguments.hex()) for code, arguments in orders] == [
        (maestro.TARGET, "00702e"),
        (maestro.TARGETS, "02030000702e"),
        (maestro.MINI_SSC, "0580"),
    ]
    assert rest == b"\x84\1"


def test_opencats_commands_and_angles_are_as_in_its_source():
    assert opencat.move([8, 0, 9, 10, 11, 14, 15], [20, 40, 20, 50, 50, 60, 60]) == bytes.fromhex(
        "49 08 14 00 28 09 14 0A 32 0B 32 0E 3C 0F 3C 7E"
    )
    # Sitting, as its two IMUs print it, with and without the accelerations.
    for line in ("MCU:  -4.9   0.0   8.5 -170.5  -30.0    2.5", "ICM -170.5  -30.0    2.5"):
        assert opencat.attitude([line, "g"], "B10_250712") == (170.5, -30.0, -2.5)
    assert opencat.attitude([line], "B01_250712") == (-170.5, -30.0, -2.5)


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


@given(
    st.lists(
        st.builds(Packet, st.integers(0, 253), st.integers(0, 36), AWKWARD.map(lambda b: b[:4])), max_size=6
    ),
    st.binary(max_size=30),
    st.lists(st.integers(0, 100)),
)
def test_hiwonders_frames_are_found_after_any_noise_however_they_are_split(packets, noise, cuts):
    stream = noise + bytes(10) + b"".join(HIWONDER.codec.encode(*packet) for packet in packets)
    assert decode(HIWONDER.codec, stream, cuts)[::-1][: len(packets)] == packets[::-1]


@given(CODECS, st.binary(max_size=200) | AWKWARD, st.lists(st.integers(0, 200)))
def test_any_noise_is_survived(codec, noise, cuts):
    wanted = Packet(9, 2, b"\1\2\3")
    assert wanted in decode(codec, noise + bytes(70) + codec.encode(*wanted), cuts)
