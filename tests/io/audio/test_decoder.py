import io
import os
import shutil
import struct
import subprocess
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from speechtools import InputError, read_audio
from speechtools.io.audio.decoder import AudioDecoder

SAMPLE_COUNT = 32000
WAV_DATA_SIZE_OFFSET = 40


@pytest.fixture(scope="module")
def voices(corpus):
    return [read_audio(corpus / f"audio/s0{n}/01.wav")[0][:SAMPLE_COUNT] for n in (1, 2)]


@pytest.fixture
def decode(tmp_path):
    def decode_bytes(content):
        (tmp_path / "x.wav").write_bytes(content)
        return read_audio(tmp_path / "x.wav")[0]

    return decode_bytes


def encode_audio(samples, container="WAV", subtype=None, rate=16000, **options):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=container, **options)
    return file.getvalue()


def overwrite_bytes(content, offset, field):
    return content[:offset] + field + content[offset + len(field) :]


def convert_through_pipe(content, options):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    command = ["ffmpeg", "-v", "error", "-i", "-", *options.split(), "-"]
    return subprocess.run(command, input=content, capture_output=True, check=True).stdout


def test_every_container_gives_the_same_recording(data):
    original = read_audio(data / "formats/librivox_0880.flac")[0]
    for path in (data / "formats").glob("librivox*"):
        samples, rate = read_audio(path)
        assert (rate, len(samples)) == (16000, len(original))
        assert np.corrcoef(samples, original)[0, 1] > 0.97


def test_unusual_wav_files_match_soundfile(data):
    for path in (data / "formats").glob("test-*"):
        expected = soundfile.read(path, always_2d=True)[0][:, 0]
        np.testing.assert_allclose(read_audio(path, channel=1)[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "sample_count"), [("vbr-no-length.mp3", 36288), ("mp3-in-wav.wav", 49536), ("no-eos.ogg", 47840)]
)
def test_intact_file_without_a_usable_length_is_read_whole(data, name, sample_count):
    assert len(read_audio(data.parent / "cases/audio" / name)[0]) == sample_count


@pytest.mark.parametrize("container", ["WAV", "RF64", "FLAC", "OGG", "MP3", "NIST", "AIFF", "AU", "W64", "CAF"])
def test_truncated_file_is_refused(decode, voices, container):
    content = encode_audio(voices[0], container)
    assert len(decode(content)) == SAMPLE_COUNT
    with pytest.raises(InputError, match=r"x\.wav"):
        decode(content[: len(content) * 3 // 4])


@pytest.mark.parametrize("container", ["WAV", "FLAC", "OGG", "MP3", "AU", "CAF"])
def test_concatenated_files_are_refused(decode, voices, container):
    with pytest.raises(InputError, match="more audio than its header"):
        decode(encode_audio(voices[0], container) + encode_audio(voices[1][:4000], container))


@pytest.mark.parametrize("container", ["WAV", "FLAC", "OGG", "MP3", "AIFF", "AU", "CAF"])
@pytest.mark.parametrize("trailer", [b"TAG".ljust(128), bytes(5000)], ids=["tag", "padding"])
def test_trailing_tag_or_padding_is_ignored(decode, voices, container, trailer):
    assert len(decode(encode_audio(voices[0], container) + trailer)) == SAMPLE_COUNT


def test_metadata_chunks_after_the_data_are_ignored(decode, voices):
    chunks = b"LIST\5\0\0\0INFOx\0" + b"id3 " + struct.pack("<I", 5000) + os.urandom(5000)
    assert len(decode(encode_audio(voices[0]) + chunks)) == SAMPLE_COUNT


def test_stale_wav_length_is_refused_even_if_silence_follows_it(decode, voices):
    content = encode_audio(np.concatenate([voices[0], np.zeros(4000), voices[1]]))
    with pytest.raises(InputError, match="sox --ignore-length"):
        decode(overwrite_bytes(content, WAV_DATA_SIZE_OFFSET, struct.pack("<I", 2 * SAMPLE_COUNT)))


def test_stale_flac_length_is_refused(decode, voices):
    with pytest.raises(InputError, match="ffmpeg"):
        decode(overwrite_bytes(encode_audio(voices[0], "FLAC"), 22, struct.pack(">I", SAMPLE_COUNT - 4096)))


@pytest.mark.parametrize("options", ["-q:a 4 -f mp3", "-ar 44100 -q:a 9 -f mp3", "-ar 8000 -b:a 16k -f mp3", "-f mp2"])
def test_mpeg_audio_without_a_length_is_read_whole(decode, voices, options):
    content = convert_through_pipe(encode_audio(voices[0]), options)
    expected = np.frombuffer(convert_through_pipe(content, "-f f32le"), np.float32)
    np.testing.assert_allclose(decode(content), expected, atol=1e-3)
    assert len(decode(content + b"TAG".ljust(128) + content)) == 2 * len(expected)


@pytest.mark.parametrize("container", ["wav", "flac", "au", "aiff", "w64"])
def test_lossless_stream_from_a_pipe_is_read_whole(decode, voices, container):
    content = encode_audio(voices[0])
    np.testing.assert_array_equal(decode(convert_through_pipe(content, f"-f {container}")), decode(content))


def test_mp3_length_is_found_behind_a_large_tag(decode, voices):
    content = b"ID3\3\0\0\0\0\x10\0" + bytes(2048) + encode_audio(voices[0], "MP3")
    assert len(decode(content + b"TAG".ljust(128))) == SAMPLE_COUNT
    with pytest.raises(InputError, match="cut short"):
        decode(content[:-2000])


def test_zero_length_header_is_read_whole(decode, voices):
    for content in (
        encode_audio(voices[0]),
        encode_audio(voices[0], subtype="PCM_24"),
        encode_audio(voices[0], endian="BIG"),
    ):
        np.testing.assert_array_equal(decode(overwrite_bytes(content, WAV_DATA_SIZE_OFFSET, bytes(4))), decode(content))
    assert len(decode(overwrite_bytes(encode_audio(voices[0], "RF64"), 20, bytes(24)))) == SAMPLE_COUNT


@pytest.mark.parametrize("declared_size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_placeholder_header_on_over_4_gib_is_read_in_bounded_memory(tmp_path, declared_size):
    path, frame_count = tmp_path / "sparse.wav", 150_000_000
    header = encode_audio(np.zeros((0, 8)), subtype="PCM_32", rate=192000)
    path.write_bytes(overwrite_bytes(header, WAV_DATA_SIZE_OFFSET, struct.pack("<I", declared_size)))
    os.truncate(path, len(header) + 32 * frame_count)
    tracemalloc.start()
    with AudioDecoder(path.open("rb"), "sparse.wav") as audio:
        assert next(audio.read_blocks()).shape[1] == 8
        assert audio.declared_length == frame_count
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 50e6


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_audio(np.full(100, np.nan), subtype="FLOAT"), "NaN"),
        (encode_audio(np.zeros(100), rate=2_000_000), "rate of 2000000"),
        (
            b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n".ljust(1024) + b"ajkg",
            "sph2pipe",
        ),
        (b"\0\0\0\x1cftypM4A " + bytes(100), "ffmpeg"),
        (b"Some notes.", "not readable audio"),
        (b"", "is empty"),
    ],
    ids=["nan", "rate", "shorten", "m4a", "text", "empty"],
)
def test_unreadable_file_gets_a_remedy(decode, content, message):
    with pytest.raises(InputError, match=message):
        decode(content)


def test_read_audio_never_runs_a_command(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_audio(f"touch {tmp_path}/x; cat a.wav |")
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize("container", ["WAV", "FLAC", "MP3", "OGG"])
@given(st.dictionaries(st.integers(0, 43), st.integers(0, 255), max_size=4), st.integers(0, 100))
def test_damaged_header_gives_finite_samples_or_an_input_error(tmp_path_factory, container, changes, cut_percent):
    content, path = (
        bytearray(encode_audio(np.linspace(-0.5, 0.5, 200), container)),
        tmp_path_factory.getbasetemp() / "x.wav",
    )
    for index, value in changes.items():
        content[index] = value
    path.write_bytes(content[: len(content) * (100 - cut_percent) // 100])
    with suppress(InputError):
        assert np.isfinite(read_audio(path)[0]).all()
