"""Videos are sampled by their timestamps, and called damaged only if they are."""

from pathlib import Path

import numpy as np
import pytest
from support import STEADY, write_video

from prob_owod.workflows.detect.frames import read_frames
from prob_owod.workflows.detect.sources import find_sources


def sampled(path, per_second=2):
    sources = find_sources([Path(path)])
    return list(read_frames(sources, per_second)), [problem.message for problem in sources.problems]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".mov"])
def test_frames_go_by_time_and_a_cut_file_gives_what_it_has(suffix, tmp_path):
    path = write_video(
        tmp_path / f"a{suffix}", STEADY, **{"movflags": "faststart"} if suffix in (".mp4", ".mov") else {}
    )
    frames, problems = sampled(path)
    assert [frame.timing["frame"] for frame in frames] == [0, 13, 25, 38, 50, 63, 75, 88] and not problems
    for frame in frames:
        assert frame.timing["seconds"] == pytest.approx(frame.timing["frame"] / 25)
        assert frame.pixels[:24].mean() == pytest.approx(2 * frame.timing["frame"], abs=4)
    assert len(sampled(path, 0)[0]) == len(sampled(path, 1000)[0]) == 100

    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames, (problem,) = sampled(path)
    assert 2 <= len(frames) <= 5 and "damaged or cut short" in problem


def test_a_varying_rate_is_sampled_over_its_whole_length(tmp_path):
    frames, problems = sampled(write_video(tmp_path / "a.mkv", [*STEADY[:50], *range(2, 12)]), 1)
    assert [frame.timing["seconds"] for frame in frames] == list(range(12)) and not problems


@pytest.mark.parametrize(
    ("name", "times", "sound_seconds", "count"),
    [("longer sound.mkv", STEADY[:50], 9, 4), ("trimmed.mp4", [time - 3 for time in STEADY], 0, 2)],
)
def test_a_header_that_promises_more_frames_is_no_damage(name, times, sound_seconds, count, tmp_path):
    frames, problems = sampled(write_video(tmp_path / name, times, sound_seconds))
    assert len(frames) == count and not problems


def test_a_title_in_latin_1_is_no_damage(tmp_path):
    path = write_video(tmp_path / "a.avi", STEADY[:5], title="cafe!")
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    frames, problems = sampled(path)
    assert len(frames) == 1 and not problems


def test_a_phones_video_is_turned_upright(tmp_path):
    path = write_video(tmp_path / "a.mp4", STEADY[30:35])
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = np.array(
        [0, 2**16, 0, -(2**16), 0], ">i4"
    ).tobytes()  # a quarter turn right
    path.write_bytes(content)
    (frame,), _ = sampled(path)
    assert frame.pixels.shape == (64, 48, 3) and frame.pixels[:, :16].std() > 20 > frame.pixels[:, 24:].std()


def test_a_playlist_in_disguise_opens_no_other_file(tmp_path):
    write_video(tmp_path / "private.mp4", STEADY[:5])
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    frames, problems = sampled(tmp_path / "a.mp4")
    assert not frames and len(problems) == 1


def test_the_sample_videos(shared):
    lengths = {}
    for name in ("vfr.webm", "trimmed.mp4", "longaudio.mkv"):
        frames, problems = sampled(shared / "cases/media" / name)
        lengths[name] = len(frames), frames[-1].timing["seconds"], problems
    assert lengths == {"vfr.webm": (24, 21, []), "trimmed.mp4": (4, 1.5, []), "longaudio.mkv": (4, 1.5, [])}
