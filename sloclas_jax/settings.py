"""Every setting, with its default and its help. Imports no JAX, so that `--help` is quick."""

import dataclasses
import math
from typing import Any, TypeVar

from sloclas_jax.errors import require

Settings = TypeVar("Settings")

DEFAULT_WORKDIR = "runs/default"
# Each model's default epochs and learning rate.
MODELS = {"slcnet": (50, 0.001), "slcnet_plus": (24, 0.006), "binaural_cnn": (20, 0.0015)}
SPLITS = ("source", "paper", "none")
MOTIONS = ("still", "sweep", "walk")
DRIFT_KERNELS = ("gaussian", "laplacian")
FORMATS = ("csv", "parquet", "audacity", "html")
ENCODINGS = ("s16", "s24", "s32", "f32")
HOP_S = 0.08
SWING_S = 3.0
MAX_SCENE_S, MAX_CLIP_S, MAX_CLASSES = 3600, 300, 1000
MIN_RATE_HZ, MAX_RATE_HZ = 4_000, 384_000
_ARRAY_HELP = "A preset (respeaker_v2, head), a JSON file, or a head's SOFA file."
_CHANNELS_HELP = "Which channels of each file to use, in order, from 0: 1,2,3,4."


def _setting(default: Any, help: str, *, flag: str | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"help": help, "flag": flag})


def _by_model(column: int) -> str:
    return ", ".join(f"{defaults[column]} for {name}" for name, defaults in MODELS.items())


def flag_name(field: dataclasses.Field[Any]) -> str:
    return field.metadata.get("flag") or field.name


def from_json(kind: type[Settings], values: dict[str, Any]) -> Settings:
    """The inverse of `dataclasses.asdict` after a trip through JSON, which has no tuples."""
    return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in values.items()})


def differences(saved: Any, asked: Any) -> list[str]:
    """How two settings of one kind differ, in the words of their flags.

    >>> differences(TrainSettings(), TrainSettings(doa_weight=1.0))
    ['--lambda was 0.99, not 1.0']
    """
    return [
        f"--{flag_name(field)} was {getattr(saved, field.name)}, not {getattr(asked, field.name)}"
        for field in dataclasses.fields(saved)
        if getattr(saved, field.name) != getattr(asked, field.name)
    ]


def _require_range(flag: str, pair: tuple[float, ...]) -> None:
    require(
        len(pair) == 2 and 0 <= pair[0] <= pair[1] < math.inf,
        f"--{flag} must be LOW,HIGH, neither negative, not {','.join(map(str, pair))}",
    )


def require_rate(rate: int) -> None:
    require(
        MIN_RATE_HZ <= rate <= MAX_RATE_HZ,
        f"the sample rate must be from {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz, not {rate}",
    )


def feature_rate(sample_rate: int) -> int:
    """The lowest rate that features can use without losing any of the audio's band."""
    return 100 * math.ceil(sample_rate / 100)


@dataclasses.dataclass(frozen=True)
class FeatureSettings:
    """How audio becomes segments. Every length is a whole number of 10 ms ticks."""

    sample_rate: int
    max_lag: int = 25
    band_hz: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        require_rate(self.sample_rate)
        require(
            self.sample_rate % 100 == 0,
            f"features need a sample rate that is a multiple of 100 Hz, not {self.sample_rate}",
        )
        require(self.max_lag > 0, f"max_lag must be positive, not {self.max_lag}")
        if self.band_hz is not None:
            _require_range("band_hz", self.band_hz)
            low, high = self.band_hz
            require(
                min(high, self.sample_rate / 2) - low >= 10,
                f"--band_hz={low:g},{high:g} holds nothing at {self.sample_rate} Hz",
            )

    @property
    def tick(self) -> int:
        return int(self.sample_rate) // 100

    @property
    def hop(self) -> int:
        """Samples from one segment to the next: 80 ms."""
        return 8 * self.tick

    @property
    def length(self) -> int:
        """Samples in a segment: 170 ms."""
        return 17 * self.tick

    @property
    def lead(self) -> int:
        """Segment k starts this many samples before sample k * hop: 40 ms."""
        return 4 * self.tick

    @property
    def fft_size(self) -> int:
        return 1 << (self.length + self.max_lag - 1).bit_length()

    @property
    def frame_fft_size(self) -> int:
        return 1 << (2 * self.tick - 1).bit_length()

    def segment_count(self, samples: int) -> int:
        return -(-samples // self.hop)

    def segments_within(self, samples: int) -> int:
        """The inverse of `span`."""
        return (samples - self.length) // self.hop + 1

    def span(self, segments: int) -> int:
        """Samples under a run of consecutive segments."""
        return (segments - 1) * self.hop + self.length


@dataclasses.dataclass(frozen=True)
class DataSettings:
    """Where labelled clips come from."""

    corpus: str | None = _setting(
        None, "A folder with labels.csv, the SLoClas tree or zip, or featall.mat."
    )
    dataset: str | None = _setting(None, "A dataset made by `tfds build`, such as sloclas.")
    data_dir: str | None = _setting(
        None, "The TFDS data directory. Default: $TFDS_DATA_DIR or ~/tensorflow_datasets."
    )
    array: str | None = _setting(None, f"{_ARRAY_HELP} Default: the corpus's array.json.")
    channels: tuple[int, ...] | None = _setting(None, _CHANNELS_HELP)

    def __post_init__(self) -> None:
        require(not (self.corpus and self.dataset), "give --corpus or --dataset, not both")


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    """How a model is trained. The defaults are the paper's."""

    model: str = _setting("slcnet", f"One of: {', '.join(MODELS)}.")
    output: str | None = _setting(
        None, "What binaural_cnn gives: side (the default), regression, or a number of bins."
    )
    doa_weight: float = _setting(
        0.99, "Weight of the direction loss: 1 is direction alone, 0 class alone.", flag="lambda"
    )
    epochs: int = _setting(None, f"Passes over the training clips. Default: {_by_model(0)}.")
    batch_size: int = _setting(32, "Clips in a step, over all devices.")
    learning_rate: float = _setting(None, f"Adam's step size. Default: {_by_model(1)}.")
    sample_rate: int | None = _setting(None, "The run's rate in Hz. Default: the corpus's.")
    band_hz: tuple[float, ...] | None = _setting(
        None, "LOW,HIGH: the band that direction is found in. Default: all of it."
    )
    split: str | None = _setting(
        None,
        "source (test sounds are unheard), paper (random 70/30) or none."
        " Default: source if the labels name sources, else paper.",
    )
    test_fold: str | None = _setting(None, "Hold out this value of the labels' fold column.")
    init_from: str | None = _setting(None, "Fine-tune: start from this run's weights.")
    noise: str | None = _setting(
        None,
        "A file or folder of noise to augment with: mono, or recorded with the same array."
        " Default: the corpus's own noise recordings, or else synthetic noise.",
    )
    seed: int = _setting(0, "Seeds the split, the weights and the order of clips.")

    def __post_init__(self) -> None:
        require(self.model in MODELS, f"--model must be one of {', '.join(MODELS)}")
        for name, default in zip(("epochs", "learning_rate"), MODELS[self.model], strict=True):
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)
        require(
            self.noise is None or self.model == "slcnet_plus",
            f"{self.model} does not augment with --noise; use --model=slcnet_plus",
        )
        if self.model == "binaural_cnn":
            object.__setattr__(self, "output", self.output or "side")
            require(
                self.output in ("side", "regression", *map(str, range(2, 361))),
                "--output must be side, regression, or a number of bins from 2 to 360",
            )
            require(self.doa_weight > 0, "binaural_cnn gives no class, so --lambda cannot be 0")
            require(
                self.sample_rate in (None, 96_000) and not self.band_hz,
                "binaural_cnn takes all of the band at 96 kHz; drop --sample_rate and --band_hz",
            )
        else:
            require(self.output is None, "--output needs --model=binaural_cnn")
        require(0 <= self.doa_weight <= 1, f"--lambda must be from 0 to 1, not {self.doa_weight}")
        require(self.epochs >= 1, f"--epochs must be at least 1, not {self.epochs}")
        require(self.batch_size >= 2, "--batch_size must be at least 2, for batch norm")
        require(0 < self.learning_rate < math.inf, "--learning_rate must be positive")
        require(self.split in (None, *SPLITS), f"--split must be one of {', '.join(SPLITS)}")
        require(
            self.test_fold is None or self.split in (None, "source"),
            f"--test_fold chooses the test part itself: drop --split={self.split}",
        )
        require(0 <= self.seed < 2**31, f"--seed must be from 0 to {2**31 - 1}")
        if self.sample_rate is not None or self.band_hz is not None:
            FeatureSettings(
                MAX_RATE_HZ if self.sample_rate is None else self.sample_rate, band_hz=self.band_hz
            )


@dataclasses.dataclass(frozen=True)
class HostSettings:
    """The processes that train together. They are no part of a run, which may resume on others."""

    coordinator: str | None = _setting(None, "HOST:PORT of process 0, to train in several.")
    processes: int = _setting(1, "How many there are.")
    process_id: int = _setting(0, "Which this is, from 0. Process 0 writes the run.")

    def __post_init__(self) -> None:
        require(
            bool(self.coordinator) == (self.processes > 1),
            "give --coordinator and --processes together",
        )
        require(0 <= self.process_id < self.processes, "--process_id must be under --processes")
        host, _, port = (self.coordinator or "host:1").rpartition(":")
        require(host and port.isdecimal(), "--coordinator must be HOST:PORT")


@dataclasses.dataclass(frozen=True)
class SimulateSettings:
    """How mono sounds become a labelled corpus. The defaults are the studio corpus's."""

    sounds: str | None = _setting(
        None, "Mono sounds: folders by class, or a labels file. Default: synthesised."
    )
    sounds_per_class: int = _setting(20, "How many sounds to synthesise for each class.")
    fold: str | None = _setting(None, "Use only the sounds of this fold.")
    clip_s: tuple[float, ...] = _setting(
        (0.4, 1.9), "LOW,HIGH: keep the loudest stretch of each sound, of a random length."
    )
    array: str | None = _setting(
        None, "A preset or a JSON file. Default: respeaker_v2, or the responses' array.json."
    )
    responses: str | None = _setting(
        None, "Measured impulse responses: a head's SOFA file, or a folder with labels.csv."
    )
    flip_azimuths: bool = _setting(False, "The SOFA file counts its azimuths clockwise.")
    channels: tuple[int, ...] | None = _setting(None, "Which channels of the responses to use.")
    sample_rate: int | None = _setting(None, "In Hz. Default: 48000, or the responses'.")
    room_m: tuple[float, ...] = _setting((4.0, 5.0, 2.8), "The room's three sides.")
    rt60_s: float = _setting(
        None, "Reverberation time; 0 is anechoic. Default: 0.3, or 0 with --responses."
    )
    distance_m: float = _setting(1.5, "From the array to the source.")
    elevation_deg: float = _setting(0.0, "Of the source, above the array's plane.")
    rooms: int = _setting(1, "Share the clips among this many rooms: that one, and random ones.")
    azimuths_deg: tuple[float, ...] | None = _setting(
        None, "The azimuths to draw from. Default: every 5 degrees, or the responses'."
    )
    off_grid: bool = _setting(False, "Move each clip 1 to 4 degrees off its azimuth.")
    azimuths_per_sound: int = _setting(18, "How many azimuths to draw for each sound.")
    noise: str | None = _setting(None, "Add noise: pink, white, or a file or folder of recordings.")
    diffuse: bool = _setting(False, "The noise comes from all around, not from one azimuth.")
    noise_azimuths_deg: tuple[float, ...] = _setting(
        (0.0, 90.0, 180.0, 270.0), "Where the noise may come from."
    )
    snr_db: tuple[float, ...] = _setting((5.0,), "Of the sound over the noise: DB, or LOW,HIGH.")
    sensor_snr_db: tuple[float, ...] = _setting((30.0,), "Likewise, over each microphone's hiss.")
    scene_s: float | None = _setting(None, "Render scenes of this length, in place of clips.")
    scenes: int = _setting(1, "How many scenes.")
    sounds_per_minute: float = _setting(8.0, "In a scene of still sources.")
    motion: str = _setting(
        "still", "In a scene: still sources in turn, or one that moves: sweep (a circle) or walk."
    )
    speed_deg_s: float = _setting(20.0, "Of a sweep; negative is clockwise.")
    yaw_deg: float = _setting(0.0, "In a scene: the head or array turns this far to either side.")
    yaw_period_s: float = _setting(SWING_S, "How long it takes to turn there and back.")
    seed: int = _setting(0, "Seeds every random choice.")

    def __post_init__(self) -> None:
        if self.rt60_s is None:
            object.__setattr__(self, "rt60_s", 0.0 if self.responses else 0.3)
        require(self.scene_s or not self.yaw_deg, "--yaw_deg needs --scene_s")
        require(abs(self.yaw_deg) <= 180, "--yaw_deg must be at most 180")
        require(self.yaw_period_s >= 0.5, "--yaw_period_s must be at least 0.5")
        require(
            str(self.responses).lower().endswith(".sofa") or not self.flip_azimuths,
            "--flip_azimuths needs a SOFA file as --responses",
        )
        _require_range("clip_s", self.clip_s)
        require(self.clip_s[0] >= 0.01, "--clip_s must be at least 0.01")
        require(self.sounds_per_class >= 1, "--sounds_per_class must be at least 1")
        require(self.azimuths_per_sound >= 1, "--azimuths_per_sound must be at least 1")
        require(len(self.room_m) == 3 and min(self.room_m) > 0, "--room_m must be three lengths")
        require(0 <= self.rt60_s <= 3, f"--rt60_s must be from 0 to 3, not {self.rt60_s}")
        require(self.distance_m > 0, "--distance_m must be positive")
        require(abs(self.elevation_deg) < 90, "--elevation_deg must be between -90 and 90")
        require(len(self.snr_db) in (1, 2), "--snr_db must be DB or LOW,HIGH")
        require(len(self.sensor_snr_db) in (1, 2), "--sensor_snr_db must be DB or LOW,HIGH")
        require(self.rooms >= 1, "--rooms must be at least 1")
        require(self.rooms == 1 or not self.scene_s, "--rooms does not go with --scene_s")
        require(self.noise or not self.diffuse, "--diffuse needs --noise")
        require(self.responses or not self.channels, "--channels needs --responses")
        require(self.motion in MOTIONS, f"--motion must be one of {', '.join(MOTIONS)}")
        require(self.scene_s or self.motion == "still", "--motion needs --scene_s")
        require(
            self.scene_s is None or 1 <= self.scene_s <= MAX_SCENE_S,
            f"--scene_s must be from 1 to {MAX_SCENE_S}",
        )
        require(self.scene_s or self.scenes == 1, "--scenes needs --scene_s")
        require(self.noise or self.snr_db == type(self).snr_db, "--snr_db needs --noise")
        require(self.scenes >= 1, "--scenes must be at least 1")
        require(0 < self.sounds_per_minute <= 120, "--sounds_per_minute must be over 0, up to 120")
        require(self.seed >= 0, "--seed must not be negative")
        if self.sample_rate is not None:
            require_rate(self.sample_rate)


@dataclasses.dataclass(frozen=True)
class NoiseStudySettings:
    """The noise that an evaluation adds to its clips."""

    noise: str | None = _setting(
        None,
        "Also score in noise: pink or white; a file or folder recorded with the same array;"
        " or corpus, for SLoClas's own noise recordings.",
    )
    snr_db: tuple[float, ...] = _setting((20.0, 10.0, 5.0, 0.0), "The SNRs to score at.")

    def __post_init__(self) -> None:
        require(self.noise or self.snr_db == type(self).snr_db, "--snr_db needs --noise")


@dataclasses.dataclass(frozen=True)
class FilterSettings:
    """How the Bayes filter expects a source to move."""

    drift_deg: float = _setting(
        15.0, "How far a source wanders in one second: degrees per √s, as a standard deviation."
    )
    drift_kernel: str = _setting("gaussian", f"The drift's shape: {' or '.join(DRIFT_KERNELS)}.")
    jumps_per_s: float = _setting(0.05, "How often a source turns up anywhere on the circle.")

    def __post_init__(self) -> None:
        require(0 <= self.drift_deg < math.inf, "--drift_deg must not be negative")
        require(0 <= self.jumps_per_s < math.inf, "--jumps_per_s must not be negative")
        require(
            self.drift_kernel in DRIFT_KERNELS,
            f"--drift_kernel must be {' or '.join(DRIFT_KERNELS)}",
        )


@dataclasses.dataclass(frozen=True)
class ScoreSettings:
    """How recordings become events. Results made under other settings are never mixed."""

    workdir: str | None = _setting(
        None, f"A trained run. Default: {DEFAULT_WORKDIR}, unless --array is given."
    )
    array: str | None = _setting(
        None, f"{_ARRAY_HELP} Without --workdir: direction alone, with no training."
    )
    channels: tuple[int, ...] | None = _setting(None, _CHANNELS_HELP)
    yaw: str | None = _setting(
        None, "A CSV of time_s and head_yaw_deg, for one recording made with a turning head."
    )
    max_gap_s: float = _setting(1.0, "Sounds from one direction this close together are one event.")
    frames: bool = _setting(False, "Also write every segment's raw, tracked and smoothed azimuth.")

    def __post_init__(self) -> None:
        require(0 <= self.max_gap_s <= 60, "--max_gap_s must be from 0 to 60")


@dataclasses.dataclass(frozen=True)
class OutputSettings:
    """How results are written. These may change between runs without scoring anything again."""

    formats: tuple[str, ...] = _setting(
        ("csv", "html"), f"Any of {', '.join(FORMATS)}. CSV is always written.", flag="format"
    )
    time_from_name: str | None = _setting(
        None, "The start time in each file's name, in strptime codes: %Y%m%d_%H%M%S."
    )
    timezone: str = _setting("UTC", "The zone of those times: Europe/Paris, or +02:00.")

    def __post_init__(self) -> None:
        require(set(self.formats) <= set(FORMATS), f"--format takes {', '.join(FORMATS)}")
        require(self.time_from_name or self.timezone == "UTC", "--timezone needs --time_from_name")


@dataclasses.dataclass(frozen=True)
class CaptureSettings:
    """Where sound comes from in real time."""

    device: str | None = _setting(None, "A sound card: its number, or part of its name.")
    sample_rate: int | None = _setting(None, "In Hz. Default: the device's, or 48000.")
    input_channels: int | None = _setting(
        None, "How many channels come in. Default: the device's, or the array's."
    )

    def __post_init__(self) -> None:
        if self.sample_rate is not None:
            require_rate(self.sample_rate)
        require(
            self.input_channels is None or 1 <= self.input_channels <= 1024,
            "--input_channels must be from 1 to 1024",
        )


@dataclasses.dataclass(frozen=True)
class PageSettings:
    """Where the live page is served."""

    host: str = _setting("127.0.0.1", "The address to serve on. 0.0.0.0 lets other machines watch.")
    port: int = _setting(8765, "The page's port; 0 takes any that is free.")

    def __post_init__(self) -> None:
        require(0 <= self.port < 2**16, "--port must be from 0 to 65535")


@dataclasses.dataclass(frozen=True)
class LiveSettings:
    """What `live` reads besides sound, and what it gives besides the page."""

    encoding: str = _setting("s16", f"Of standard input, little-endian: {', '.join(ENCODINGS)}.")
    fast: bool = _setting(False, "Replay a file as fast as it can be scored.")
    duration_s: float | None = _setting(None, "Stop after this much sound.")
    osc: str | None = _setting(None, "HOST:PORT. Send the belief there, as 360 floats to /heading.")
    out: str | None = _setting(None, "A new folder, to write events.csv and frames.csv in.")
    yaw_port: int | None = _setting(None, "Take the head's yaw, in degrees, from OSC /yaw here.")
    servo: str | None = _setting(None, "Sweep the head with the servo on this serial port.")
    servo_centre_deg: tuple[int, ...] = _setting((90, 90), "PAN,TILT at which the head faces 0°.")
    sweep_deg: float = _setting(30.0, "How far the servo turns to either side.")
    reverse_yaw: bool = _setting(False, "The yaw, or the servo's pan, rises clockwise.")

    def __post_init__(self) -> None:
        require(self.encoding in ENCODINGS, f"--encoding must be one of {', '.join(ENCODINGS)}")
        require(self.duration_s is None or self.duration_s > 0, "--duration_s must be positive")
        require(
            self.yaw_port is None or 0 < self.yaw_port < 2**16, "--yaw_port must be from 1 to 65535"
        )
        require(len(self.servo_centre_deg) == 2, "--servo_centre_deg must be PAN,TILT")
        require(
            0 <= self.sweep_deg <= min(self.servo_centre_deg[0], 180 - self.servo_centre_deg[0]),
            "--sweep_deg and --servo_centre_deg must keep the pan from 0 to 180",
        )


@dataclasses.dataclass(frozen=True)
class TakeSettings:
    """Which channels of a take are the microphones, and where those are."""

    array: str | None = _setting(None, f"{_ARRAY_HELP} It is kept beside the results.")
    channels: tuple[int, ...] | None = _setting(None, _CHANNELS_HELP)


@dataclasses.dataclass(frozen=True)
class RecordSettings:
    """What is played, and from where."""

    sounds: str | None = _setting(
        None, "Mono sounds: folders by class, or a labels file. Default: only the sweep."
    )
    longest_s: float = _setting(2.0, "Of a longer sound, the loudest stretch of this length plays.")
    gap_s: float = _setting(0.8, "The silence after each sound. Allow for the room's echo.")
    positions: int = _setting(24, "How many positions, evenly round the circle.")
    azimuths_deg: tuple[float, ...] | None = _setting(None, "The positions, in place of those.")
    speaker: str | None = _setting(None, "The output device. Default: the system's.")
    move_s: float | None = _setting(
        None, "The time to move between takes. Default: wait for Enter, or 8 with --person."
    )
    person: bool = _setting(False, "No loudspeaker: a person makes the sounds.")
    take_s: float = _setting(30.0, "How long the person stays at each position.")
    export: bool = _setting(False, "Write the playback file and the cue sheet, and record nothing.")

    def __post_init__(self) -> None:
        require(0.05 <= self.longest_s <= 60, "--longest_s must be from 0.05 to 60")
        require(0.1 <= self.gap_s <= 60, "--gap_s must be from 0.1 to 60")
        require(1 <= self.positions <= 360, "--positions must be from 1 to 360")
        require(1 <= self.take_s <= MAX_SCENE_S, f"--take_s must be from 1 to {MAX_SCENE_S}")
        require(self.move_s is None or self.move_s >= 0, "--move_s must not be negative")
        require(
            not (self.person and (self.sounds or self.export or self.speaker)),
            "--person plays nothing, so drop --sounds, --speaker and --export",
        )
        if self.person and self.move_s is None:
            object.__setattr__(self, "move_s", 8.0)

    @property
    def positions_deg(self) -> list[float]:
        evenly = [360 * number / self.positions for number in range(self.positions)]
        return list(dict.fromkeys(round(at % 360, 2) for at in self.azimuths_deg or evenly))
