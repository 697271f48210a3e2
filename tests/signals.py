"""Test audio with known physics, and small corpora of it."""

import numpy as np
import soundfile

RESPEAKER_M = np.array([[-0.032, 0, 0], [0, -0.032, 0], [0.032, 0, 0], [0, 0.032, 0]])


def arrival_s(azimuth_deg, positions_m=RESPEAKER_M):
    angle = np.radians(azimuth_deg)
    return -np.asarray(positions_m) @ [np.cos(angle), np.sin(angle), 0] / 343


def plane_wave(
    azimuth_deg, seconds=0.5, rate=48000, *, seed=0, band_hz=(0, np.inf), positions_m=RESPEAKER_M
):
    """Noise of RMS 0.05 from far away, with exact fractional delays."""
    count = round(seconds * rate)
    frequencies_hz = np.fft.rfftfreq(count, 1 / rate)
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=count))
    spectrum *= (band_hz[0] <= frequencies_hz) & (frequencies_hz <= band_hz[1])
    delays = np.exp(-2j * np.pi * np.outer(frequencies_hz, arrival_s(azimuth_deg, positions_m)))
    audio = np.fft.irfft(spectrum[:, None] * delays, count, axis=0)
    return (0.05 * audio / audio.std()).astype(np.float32)


def hiss(shape, level=0.002, seed=99):
    return (level * np.random.default_rng(seed).normal(size=shape)).astype(np.float32)


BANDS_HZ = {"low": (100, 3500), "high": (3000, 7500)}


def write_corpus(
    folder, *, sources=6, azimuths=(0, 90, 180, 270), rate=16000, first_s=0.2, step_s=0.04
):
    """Two classes of band-limited noise, in two folds. Each source is `step_s` longer."""
    folder.mkdir(parents=True)
    lines = ["path,azimuth_deg,class,source,fold"]
    for offset, (name, band_hz) in enumerate(BANDS_HZ.items()):
        for source in range(sources):
            for azimuth in azimuths:
                seed, path = 100 * offset + source, f"{name}{source}_{azimuth}.wav"
                audio = plane_wave(
                    azimuth, first_s + step_s * source, rate, seed=seed, band_hz=band_hz
                )
                soundfile.write(folder / path, audio + hiss(audio.shape, seed=seed + azimuth), rate)
                lines.append(f"{path},{azimuth},{name},{name}{source},{source % 2 + 1}")
    (folder / "labels.csv").write_text("\n".join(lines) + "\n")
    return folder


def write_sloclas(root, *, sounds=6, azimuths=(5, 90, 360), shuffled=False):
    """The real download's layout, nested twice, with the junk that macOS adds."""
    tree = root / "SoClas_database" / "SoClas_database"
    for label in (1, 2):
        for azimuth in azimuths:
            folder = tree / f"Segmented_Sound/class{label:02d}/class{label:02d}_{azimuth:03d}"
            folder.mkdir(parents=True)
            (folder / "._1.wav").write_bytes(b"junk")
            order = np.roll(np.arange(sounds), azimuths.index(azimuth) if shuffled else 0)
            for number, sound in enumerate(order):
                audio = plane_wave(azimuth, 0.25, 16000, seed=100 * label + sound)
                audio += hiss(audio.shape, seed=azimuth + number)
                soundfile.write(folder / f"{7 + number}.wav", audio, 16000)
    (tree / "Unsegmented_Sound").mkdir()
    soundfile.write(tree / "Unsegmented_Sound/Seq1_01.wav", plane_wave(5, rate=16000), 16000)
    (tree / "Unsegmented_Noise").mkdir()
    for name, azimuth in (("00", 0), ("90", 90)):
        soundfile.write(
            tree / f"Unsegmented_Noise/{name}_Deg.wav", plane_wave(azimuth, rate=16000), 16000
        )
    return tree


def diffuse(seconds, rate=16000, *, seed=7):
    """Noise of RMS 0.005 with the coherence of a diffuse field."""
    count = round(seconds * rate)
    frequencies_hz = np.fft.rfftfreq(count, 1 / rate)
    distances_m = np.linalg.norm(RESPEAKER_M[:, None] - RESPEAKER_M, axis=-1)
    coherence = np.sinc(2 * frequencies_hz[:, None, None] * distances_m / 343)
    mixing = np.linalg.cholesky(coherence + 1e-6 * np.eye(4))
    spectra = np.fft.rfft(hiss((count, 4), 0.005, seed), axis=0)
    return np.fft.irfft(np.einsum("fij,fj->fi", mixing, spectra), count, axis=0).astype(np.float32)


def scene(cues, seconds, rate=16000, *, seed=7):
    """Plane waves over diffuse noise. Each cue is (start_s, length_s, azimuth_deg, class)."""
    audio = diffuse(seconds, rate, seed=seed)
    for number, (start_s, length_s, azimuth_deg, name) in enumerate(cues):
        sound = plane_wave(azimuth_deg, length_s, rate, seed=500 + number, band_hz=BANDS_HZ[name])
        audio[round(start_s * rate) :][: len(sound)] += sound
    return audio


def two_ears(azimuth_deg, seconds, rate=16000, *, seed=0):
    """Noise with Woodworth's delay, and up to 8 dB of level difference, on (left, right)."""
    side = np.arcsin(np.sin(np.radians(azimuth_deg)))
    width_m = 0.0875 * (side + np.sin(side))
    audio = plane_wave(0, seconds, rate, seed=seed, positions_m=[[width_m, 0, 0], [0, 0, 0]])
    return audio * np.float32(10 ** (np.sin(side) * np.array([4, -4]) / 20))


def write_sofa(path, *, clockwise=False, rate=16000):
    """Responses every 10°, with `two_ears`'s differences."""
    import h5py

    azimuths_deg = np.arange(0.0, 360, 10)
    side = np.arcsin(np.sin(np.radians(azimuths_deg)))[:, None, None]
    ears = np.array([1, -1])[:, None]
    delays = 32 - ears * 0.0875 * (side + np.sin(side)) / 343 / 2 * rate
    responses = np.sinc(np.arange(64) - delays) * np.hanning(64) * 10 ** (ears * np.sin(side) / 5)
    with h5py.File(path, "w") as file:
        file["Data.IR"], file["Data.SamplingRate"], file["Data.Delay"] = responses, [rate], [[0, 0]]
        file["SourcePosition"] = [[-a if clockwise else a, 0, 1.5] for a in azimuths_deg]
        file["ListenerView"] = [[1.0, 0, 0]]
        file["ListenerView"].attrs["Type"] = "cartesian"
    return path
