// Draws the states that the server sends. Azimuth 0 is up, and angles run counter-clockwise.

const GLOW = "56 213 245", WARM = "255 200 87", QUIET = "135 151 176";
const TURN = 2 * Math.PI;
const $ = (id) => document.getElementById(id);
const colour = (rgb, alpha = 1) => `rgb(${rgb} / ${alpha})`;
const degrees = (azimuth) => `${Math.round(azimuth) % 360}°`;
const percent = (share) => `${Math.round(100 * share)}%`;
const radians = (azimuth) => -(azimuth + 90) * TURN / 360;
const point = (azimuth, radius) => [radius * Math.cos(radians(azimuth)), radius * Math.sin(radians(azimuth))];
const easeAngle = (from, to) => from + 0.3 * (((to - from) % 360 + 540) % 360 - 180);

const canvas = $("dial"), pen = canvas.getContext("2d");
const shown = { belief: new Float32Array(360), heading: 0, yaw: 0, presence: 0 };
let state = {};

// The panel. Text from the server only ever becomes text.

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function showLevels() {
  const names = state.head ? ["Left", "Right"] : state.levels_db.map((_, index) => `${index}`);
  $("levels").replaceChildren(...state.levels_db.map((level, index) => {
    const bar = element("i", "");
    bar.style.width = percent(Math.max(0, Math.min(1, 1 + level / 70)));
    return element("div", "cue", element("span", "", names[index]), element("div", "gauge", bar),
                   element("b", "", `${level.toFixed(0)} dB`));
  }));
}

function showCue(name, value, most, text) {
  const reach = 0.5 * Math.min(1, Math.abs(value) / most);
  Object.assign($(`${name}-mark`).style, { left: percent(value > 0 ? 0.5 - reach : 0.5), width: percent(reach) });
  $(name).textContent = `${value > 0 ? "left" : "right"} by ${text}`;
}

function showEvents() {
  const clock = (s) => `${Math.floor(s / 60)}:${String(Math.floor(s % 60)).padStart(2, "0")}`;
  $("events").replaceChildren(...state.events.map((event) => element("tr", "", ...[
    clock(event.start_s), event.class_name ?? "sound", `${(event.end_s - event.start_s).toFixed(1)} s`,
    degrees(event.azimuth_deg),
  ].map((text) => element("td", "", text)))));
}

function showPanel() {
  const { guide, event, ears } = state, heading = guide?.azimuth_deg ?? state.heading_deg;
  document.body.classList.toggle("idle", !state.active && !guide);
  $("status").textContent = guide ? "record" : "live";
  $("heading-title").textContent = guide?.title ?? "Heading";
  $("heading").textContent = heading == null ? "–" : degrees(heading);
  $("class").textContent = event?.class_name ?? "";
  $("detail").textContent = guide?.detail ?? (event?.class_name
    ? `${percent(event.class_probability)} sure of the class`
    : state.active ? "Hearing a sound" : "Listening");
  $("warning").textContent = state.warning ?? "";
  $("warning").hidden = !state.warning;
  $("ears").hidden = !state.head || !!guide;
  $("recent").hidden = !!guide;
  $("about").textContent = guide ? "" : `Hearing ${state.source} with ${state.method}. The frame is ${state.frame}.`;
  $("overruns").textContent = `Overruns: ${state.overruns}`;
  showLevels();
  if (state.events) showEvents();
  if (ears) {
    showCue("time", ears.time_ms, 0.8, `${Math.abs(ears.time_ms).toFixed(2)} ms`);
    showCue("level", ears.level_db, 20, `${Math.abs(ears.level_db).toFixed(1)} dB`);
  }
}

// The dial, in units where the outer ring has a radius of 100.

function path(points, { stroke, fill, width = 0.4 }) {
  pen.beginPath();
  points.forEach((each) => pen.lineTo(...each));
  if (fill) { pen.fillStyle = fill; pen.fill(); }
  if (stroke) { Object.assign(pen, { strokeStyle: stroke, lineWidth: width }); pen.stroke(); }
}

function oval([x, y], width, height, fill, stroke) {
  pen.beginPath();
  pen.ellipse(x, y, width, height, 0, 0, TURN);
  if (fill) { pen.fillStyle = fill; pen.fill(); }
  if (stroke) { Object.assign(pen, { strokeStyle: stroke, lineWidth: 0.4 }); pen.stroke(); }
}

function label(text, at, fill) {
  Object.assign(pen, { fillStyle: fill, font: "4px Inter, system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  pen.fillText(text, ...at);
}

function drawScale() {
  for (const radius of [36, 56, 76, 100]) oval([0, 0], radius, radius, null, colour(QUIET, radius < 100 ? 0.12 : 0.3));
  for (let azimuth = 0; azimuth < 360; azimuth += 5) {
    const major = azimuth % 30 === 0;
    path([point(azimuth, major ? 96.5 : 98.3), point(azimuth, 100)], { stroke: colour(QUIET, major ? 0.8 : 0.4) });
    if (major) label(degrees(azimuth), point(azimuth, 107), colour(QUIET));
  }
}

function drawBelief() {
  // A fourth root keeps a rival peak in view beside a sharp one.
  const top = Math.max(0.03, ...shown.belief), at = (bin) => shown.belief[(bin + 360) % 360];
  for (let azimuth = 0; azimuth < 360; azimuth += 1.5) {
    const bin = Math.round(azimuth);
    const height = (Math.max(at(bin - 1) / 2, at(bin), at(bin + 1) / 2) / top) ** 0.25;
    path([point(azimuth, 37), point(azimuth, 38.5 + 52 * height)], { stroke: colour(GLOW, 0.3 + 0.7 * height), width: 0.65 });
  }
}

function drawBeam(rgb, alpha, spread, reach) {
  const beam = pen.createRadialGradient(0, 0, 0, 0, 0, reach);
  beam.addColorStop(0, colour(rgb, 0));
  beam.addColorStop(1, colour(rgb, alpha));
  const arc = Array.from({ length: 13 }, (_, step) => point(shown.heading + spread * (step / 6 - 1), reach));
  path([[0, 0], ...arc], { fill: beam });
}

function drawArrow() {
  const at = (turn, radius) => point(shown.heading + turn, radius);
  path([at(-8, 28), at(-3.3, 68), at(-11, 69), at(0, 95), at(11, 69), at(3.3, 68), at(8, 28)], { fill: colour(WARM) });
}

function drawListener() {
  pen.save();
  pen.rotate(-shown.yaw * TURN / 360);
  if (state.head) {
    for (const side of [-1, 1]) oval([side * 15.5, 1], 2.6, 4.6, colour(GLOW));
    path([[-3.5, -16], [0, -22], [3.5, -16]], { fill: "#33456b" });
    oval([0, 0], 15, 18, "#33456b");
  } else {
    oval([0, 0], 23, 23, "#1d2940");
    const positions = state.positions_m ?? [];
    const mean = (axis) => positions.reduce((sum, each) => sum + each[axis], 0) / positions.length;
    const plan = positions.map(([x, y]) => [mean(1) - y, mean(0) - x]);
    const scale = 17 / Math.max(...plan.map((each) => Math.hypot(...each)));
    plan.forEach(([x, y], channel) => {
      oval([x * scale, y * scale], 3.2, 3.2, colour(GLOW));
      label(channel, [x * scale, y * scale + 0.3], "#070b14");
    });
  }
  pen.restore();
}

function drawSpotlight() {
  const centre = point(shown.heading, 72), light = pen.createRadialGradient(...centre, 0, ...centre, 42);
  light.addColorStop(0.55, colour("255 250 235", 0.25 + 0.75 * shown.presence));
  light.addColorStop(1, colour("255 250 235", 0));
  oval(centre, 42, 42, light);
}

function draw() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  Object.assign(canvas, { width, height });
  const scale = Math.min(width, height) / 232, heading = state.guide?.azimuth_deg ?? state.heading_deg;
  pen.setTransform(scale, 0, 0, scale, width / 2, height / 2);
  pen.lineCap = "round";
  shown.belief.forEach((value, bin) => shown.belief[bin] += 0.15 * ((state.belief?.[bin] ?? 0) - value));
  shown.heading = easeAngle(shown.heading, heading ?? shown.heading);
  shown.yaw = easeAngle(shown.yaw, state.yaw_deg ?? 0);
  shown.presence += (state.active ? 0.3 : 0.03) * (!!state.active - shown.presence);

  const spotlight = document.body.classList.contains("spotlight");
  if (!spotlight) drawScale();
  if (state.guide) {
    drawArrow();
  } else if (spotlight) {
    if (heading != null) drawSpotlight();
  } else {
    if (heading != null) drawBeam(WARM, 0.05 + 0.2 * shown.presence, 10, 100);
    drawBelief();
    if (heading != null) oval(point(shown.heading, 100), 2.4, 2.4, colour(WARM, 0.4 + 0.6 * shown.presence));
    if (state.truth_deg != null) oval(point(state.truth_deg, 100), 3.8, 3.8, null, "#fff");
  }
  if (!spotlight) drawListener();
  requestAnimationFrame(draw);
}

function setSpotlight(on) {
  document.body.classList.toggle("spotlight", on);
  if (on) document.documentElement.requestFullscreen().catch(() => {});
  else if (document.fullscreenElement) document.exitFullscreen();
}

$("spotlight").onclick = () => setSpotlight(true);
canvas.onclick = () => setSpotlight(false);
document.onkeydown = (key) => key.key === "Escape" && setSpotlight(false);
document.onfullscreenchange = () => document.fullscreenElement || setSpotlight(false);
document.body.classList.toggle("spotlight", location.hash === "#spotlight");

const states = new EventSource("states");
states.onmessage = (message) => { state = JSON.parse(message.data); showPanel(); };
states.onerror = () => { $("status").textContent = "stopped"; state.active = false; };
draw();
