// The page: it sends the driver's wish twenty times a second, and shows what comes back.

import { Controls } from "./controls.js?token={{token}}";
import { View } from "./view.js?token={{token}}";

const SEND_MS = 50;
const FIGURES_MS = 150;
const LOAD_MS = 600;
const SILENT_MS = 1000;
const AXES = [["forward", "m/s"], ["left", "m/s"], ["turn", "rad/s"]];
const PHASES = { rising: "Getting up", standing: "Standing", walking: "Trotting", sitting: "Sitting down", released: "Released" };

const $ = (id) => document.getElementById(id);
const fixed = (value, digits, unit = "") =>
  value === null ? "–" : (+value.toFixed(digits)).toFixed(digits).replace("-", "−") + unit;
let socket, about, view, frame, loads;
let heardAt = 0, figuresAt = 0, stops = false;

function send(message) {
  // Commands must not queue up behind a bad link.
  if (socket.readyState !== WebSocket.OPEN || (socket.bufferedAmount && "command" in message)) return;
  socket.send(JSON.stringify({ seen: frame?.stamp, ...message }));
}

function stop() {
  stops = true; // it is repeated until the robot is seen to have halted, also after a lost link
  controls.release();
  send({ stop: true });
}

function connect() {
  socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
  socket.onclose = () => setTimeout(connect, 1000);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.about && !about) build((about = message.about));
    if (message.ground) view?.lay(message.ground);
    if (!message.frame) return;
    const kept = Math.exp((heardAt - performance.now()) / LOAD_MS);
    [frame, heardAt] = [message.frame, performance.now()];
    stops &&= !(frame.halted && ["sitting", "released"].includes(frame.phase));
    // A load swings within each stride, and its root mean square is what warms a servo.
    loads = frame.load.map((load, n) => (load === null ? null : kept * (loads?.[n] ?? 0) + (1 - kept) * load ** 2));
    view?.show(frame);
  };
}

function rows(template, table, names) {
  return names.map((name) => {
    const row = $(table).tBodies[0].appendChild($(template).content.firstChild.cloneNode(true));
    row.cells[0].textContent = row.cells[0].title = name;
    return row;
  });
}

function build() {
  $("name").textContent = `${about.name} · ${about.ran_on}`;
  $("lost").textContent = about.lost.join(" ");
  $("estimated").hidden = !about.estimated;
  $("world").hidden = !about.simulated;
  $("trimming").hidden = !about.trims;
  $("terrain").append(...about.terrains.map((name) => new Option(name)));
  rows("speed", "speeds", AXES.map(([name]) => name)).forEach((row, n) => (row.cells[4].textContent = AXES[n][1]));
  rows("servo", "servos", about.servos).forEach((row, n) =>
    Object.assign(row.querySelector("meter"), { max: about.sit_c[n] + 2, low: about.slow_c[n], high: about.sit_c[n] - 2 }));
  try {
    view = new View($("view"), about);
  } catch {
    $("view").textContent = "This browser has no WebGL, so there is no picture. The controls work.";
  }
}

function notice(linked) {
  if (!linked) return frame && "No link: the drive has ended, or the network is down. With no commands the robot stands, then sits.";
  if (frame.halted) return `${frame.halted[0].toUpperCase()}${frame.halted.slice(1)}.`;
  if (frame.slowed) return `Slowed to ${Math.round(100 * frame.pace)} %: ${frame.slowed}.`;
  if (frame.taken) return "Someone else is driving. You can still stop the robot.";
  return frame.phase === "released" && "Move a stick to have it get up.";
}

function showFigures() {
  const linked = Boolean(frame) && performance.now() - heardAt < SILENT_MS;
  const phase = linked && (frame.phase === "walking" && frame.crawl > 0.5 ? "Crawling" : PHASES[frame.phase]);
  $("phase").textContent = phase || (frame ? "No link" : "Connecting");
  $("phase").dataset.phase = linked && frame.phase;
  $("why").textContent = notice(linked) || "";
  $("notice").hidden = !$("why").textContent;
  $("resume").hidden = !(linked && frame.halted);
  $("notice").classList.toggle("halted", !linked || Boolean(frame.halted));
  if (!linked) return;
  document.body.classList.toggle("taken", frame.taken);
  const heats = frame.temperature_c.filter((heat) => heat !== null);
  $("hottest").textContent = heats.length ? fixed(Math.max(...heats), 0, " °C") : "";
  $("battery").hidden = frame.volts === null;
  $("charge").hidden = frame.charge === null;
  $("charge").value = frame.charge;
  $("volts").textContent = fixed(frame.volts, 1, " V");
  $("crawl").checked = frame.crawls;
  $("trimmed").value = fixed(frame.trim_rad_m, 2);
  if (document.activeElement !== $("trim")) $("trim").value = frame.trim_rad_m;
  if (document.activeElement !== $("terrain")) $("terrain").value = frame.terrain;
  Object.values(about.envelope).forEach(([low, high], axis) => {
    const row = $("speeds").tBodies[0].rows[axis];
    ["asked", "achieved"].forEach((kind, n) => {
      // Left and anticlockwise are positive, and their bars go to the left.
      const share = ((axis ? -1 : 1) * frame[kind][axis]) / (1.1 * Math.max(high, -low, 1e-9));
      row.querySelector(`.${kind}`).style.setProperty("--at", Math.max(-1, Math.min(1, share)));
      row.cells[2 + n].textContent = fixed(frame[kind][axis], 2);
    });
  });
  [...$("servos").tBodies[0].rows].forEach(({ cells }, n) => {
    const [heat, load] = [frame.temperature_c[n], loads[n] && Math.sqrt(loads[n])];
    [cells[1].firstChild.value, cells[3].firstChild.value] = [heat, load];
    [cells[2].textContent, cells[4].textContent] = [fixed(heat, 0, " °C"), fixed(load && 100 * load, 0, " %")];
  });
}

function tick() {
  const shares = controls.shares();
  if (stops) send({ stop: true });
  else if (about && !document.hidden) {
    const ranges = Object.values(about.envelope);
    send({ command: shares.map((share, axis) => Math.abs(share) * ranges[axis][+(share > 0)]) });
  }
  if (performance.now() - figuresAt < FIGURES_MS) return;
  figuresAt = performance.now();
  showFigures();
}

const controls = new Controls($("stick"), $("sidestep"), stop);
// A second finger makes no click, and a press is sooner than one.
$("stop").onpointerdown = $("stop").onclick = stop;
$("resume").onclick = () => {
  controls.release();
  send({ resume: true });
};
$("end").onclick = () => send({ end: true });
$("crawl").onchange = () => send({ crawl: $("crawl").checked });
$("trim").oninput = () => send({ trim_rad_m: +$("trim").value });
$("push").onclick = () => send({ push_m_s: +$("force").value });
$("terrain").onchange = () => {
  send({ terrain: $("terrain").value });
  $("terrain").blur();
};
connect();
setInterval(tick, SEND_MS);
