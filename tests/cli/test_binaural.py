import jax
import numpy as np
import pytest
import soundfile

from sloclas_jax import heads, load_run, score
from sloclas_jax.geometry import angular_error_deg, peak_deg
from sloclas_jax.models.binaural_cnn import BinauralCNN, Convolution, Windows, spread
from sloclas_jax.settings import FeatureSettings
from tests import signals
from tests.conftest import read_csv, read_metrics, refusal, sloclas

HEAD = "--array=head"


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    for seed in range(6):
        soundfile.write(folder / f"{seed}.wav", signals.hiss(8000, 0.1, seed), 16000)
    return f"--sounds={folder}"


def test_the_sphere_has_woodworths_delay_and_a_shadow():
    frequencies_hz = np.array([6000.0, 6001.0])
    left, right = heads.sphere_transfer(np.array([60.0]), frequencies_hz)[0]
    delay_s = np.diff(np.unwrap(np.angle(left / right)))[0] / (2 * np.pi)
    assert delay_s == pytest.approx(0.0875 / 343 * (np.pi / 3 + np.sin(np.pi / 3)), rel=0.03)
    assert abs(left[0]) > 4 * abs(right[0])


@pytest.mark.parametrize(("azimuth_deg", "folded_deg"), [(35, 35), (300, 300), (160, 20)])
def test_a_still_head_answers_in_front(azimuth_deg, folded_deg):
    audio = signals.two_ears(azimuth_deg, 2) + signals.hiss((32000, 2))
    (event,) = score(audio, 16000, array="head").events
    assert event.azimuth_deg == pytest.approx(folded_deg, abs=6)  # The shadow delays too.


def test_a_clockwise_sofa_file_is_caught_flipped_and_interpolated(sounds, tmp_path):
    sofa = signals.write_sofa(tmp_path / "head.sofa", clockwise=True)
    command = ["simulate", sounds, "--responses", sofa, "--azimuths_deg=23,316", "--out"]
    assert "add --flip_azimuths" in refusal(*command, tmp_path / "clips")
    sloclas(*command, tmp_path / "clips", "--flip_azimuths")
    sloclas(*command, tmp_path / "room", "--flip_azimuths", "--rt60_s=0.2")
    for corpus, most_deg in (("clips", 0.5), ("room", 3)):
        sloclas("eval", "--corpus", tmp_path / corpus, "--array", sofa, "--out", tmp_path / "out")
        metrics = read_metrics(tmp_path / "out")
        assert (metrics["mae_deg"] < most_deg, metrics["side_accuracy"]) == (True, 1)
    sofa.write_text("not HDF5")
    assert "head.sofa: not a SOFA file" in refusal(*command, tmp_path / "other")


def test_turning_the_head_tells_back_from_front(sounds, tmp_path):
    sofa = signals.write_sofa(tmp_path / "head.sofa")
    scene = "--scene_s=12", "--azimuths_deg=150", "--yaw_deg=30", "--clip_s=9,9"
    soundfile.write(tmp_path / "long.wav", signals.hiss(144000, 0.1), 16000)
    out = tmp_path / "scene"
    flags = "--sounds", tmp_path / "long.wav", "--responses", sofa, "--sounds_per_minute=5"
    sloclas("simulate", *flags, *scene, "--out", out)
    sloclas("eval", "--corpus", out, HEAD, "--out", tmp_path / "eval")
    assert read_metrics(tmp_path / "eval")["tracking"]["filter"]["front_back_errors"] < 0.1
    yaw = f"--yaw={out}/tracks/scene000.csv"
    sloclas("score", out / "scene000.wav", HEAD, yaw, "--out", tmp_path / "scored")
    events = read_csv(tmp_path / "scored/events.csv")
    longest = max(events, key=lambda event: float(event["end_s"]) - float(event["start_s"]))
    assert float(longest["azimuth_deg"]) == pytest.approx(150, abs=5)


def test_the_network_is_the_reports():
    model, windows = BinauralCNN(FeatureSettings(96000)), np.zeros((1, 1, 480, 2))
    inputs = Windows(windows, np.ones((1, 1))), np.zeros(1, int), np.ones(1, bool)
    sizes = jax.tree.leaves(jax.eval_shape(model.init, jax.random.key(0), *inputs))
    widths = [(8 * 2, 96), (8 * 96, 128), (8 * 128, 256), (8 * 256, 512), (512, 500), (500, 2)]
    assert sum(leaf.size for leaf in sizes) == sum((fan + 1) * out for fan, out in widths)

    x = jax.random.normal(jax.random.key(0), (2, 119, 3))
    y, variables = Convolution(5).init_with_output(jax.random.key(1), x)
    kernel = variables["params"]["Dense_0"]["kernel"].reshape(8, 3, 5)
    layout = "NWC", "WIO", "NWC"
    expected = jax.lax.conv_general_dilated(x, kernel, [4], [(1, 1)], dimension_numbers=layout)
    np.testing.assert_allclose(y, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("output", "outputs", "azimuth_deg"),
    [("side", [0, 1], 270), ("8", np.eye(8)[3], 135), ("regression", [-1, -1], 225)],
)
def test_each_output_peaks_at_its_heading(output, outputs, azimuth_deg):
    matrix, offset = spread(output)
    assert angular_error_deg(peak_deg(outputs @ matrix + offset), azimuth_deg) < 0.01


def test_the_network_learns_sides_and_a_run_on_part_of_the_circle_says_so(sounds, tmp_path, capsys):
    anechoic = HEAD, "--rt60_s=0", "--sample_rate=16000", "--azimuths_deg=300,330,0,30,60"
    sloclas("simulate", sounds, *anechoic, "--out", tmp_path / "clips")
    train = "train", "--model=binaural_cnn", "--corpus", tmp_path / "clips", "--batch_size=4"
    sloclas(*train, "--epochs=6", "--workdir", tmp_path / "run")
    metrics = read_metrics(tmp_path / "run")
    assert (metrics["side_accuracy"], metrics["mae_deg"]) == (1, None)
    assert load_run(tmp_path / "run").features.sample_rate == 96000
    soundfile.write(tmp_path / "in.wav", signals.two_ears(320, 1) + signals.hiss((16000, 2)), 16000)
    sloclas("score", tmp_path / "in.wav", "--workdir", tmp_path / "run", "--out", tmp_path / "out")
    (event,) = read_csv(tmp_path / "out/events.csv")
    assert 180 < float(event["azimuth_deg"]) < 360
    assert capsys.readouterr().out.count("cover only 300° to 60°") == 2
    assert "cover only" in (tmp_path / "run/report.html").read_text()
