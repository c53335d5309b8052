// Draws the feed's events. A number stays on screen only while its face is being measured, or as a named result.

import { Picture } from "./picture.js";

const WAVE_S = 6;
const STALE_S = 2; // readings come each second, so an older one belongs to before a gap
const DEAF_S = 3; // the command speaks twice a second
const RETRY_S = 1;
const WAITING = { status: "warming_up", guidance: "Hold still for a few seconds." };

const byId = (id) => document.getElementById(id);
const picture = new Picture(byId("picture"));
const cards = new Map(); // face id: { element, reading, isResult, samples: [[time_s, value]], lag_s }
let about = {};
let end = null;
let newest = null; // the frame whose picture is being fetched, or waits to be
let shown = null;
let epoch = 0; // counts outages, so that a frame from before one is not drawn after it

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text; // or a screen reader would repeat it
}

function setLines(element, lines) {
  element.replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("p"), { textContent })));
}

function cardOf(faceId) {
  if (!cards.has(faceId)) {
    const element = byId("card").content.firstElementChild.cloneNode(true);
    element.querySelector("h2").textContent = about.kiosk ? "Heart rate" : `Face ${faceId}`;
    byId("faces").append(element);
    cards.set(faceId, { element, samples: [], lag_s: 0 });
    show(cards.get(faceId), WAITING);
  }
  return cards.get(faceId);
}

function removeCards(keep = () => false) {
  for (const [faceId, card] of cards) {
    if (keep(faceId, card)) continue;
    card.element.remove();
    cards.delete(faceId);
  }
}

function show(card, reading, isResult = false) {
  const { element } = card;
  const ok = reading.heart_rate_bpm != null;
  const values = about.kiosk && !isResult ? {} : reading; // a spot check gives one result, and no number before it
  Object.assign(card, { reading, isResult, rate: values.heart_rate_bpm });
  element.classList.toggle("ok", ok && !isResult);
  element.classList.toggle("result", ok && isResult);
  for (const cell of element.querySelectorAll("[data-vital]")) {
    const { vital } = cell.dataset;
    cell.textContent = values[vital]?.toFixed(0) ?? (values.why_missing?.[vital] ? "" : "–");
  }
  for (const cell of element.querySelectorAll("[data-unit-of]")) {
    const vital = cell.dataset.unitOf;
    cell.textContent = values[vital] == null ? (values.why_missing?.[vital] ?? "") : cell.dataset.unit;
  }
  element.querySelector(".status").textContent = ok && isResult ? "result" : reading.status.replaceAll("_", " ");
  element.querySelector(".confidence").textContent = ok ? `${Math.round(100 * reading.confidence)}%` : "–";
  element.querySelector("progress").value = ok ? reading.confidence : 0;
  if (isResult || !card.guided) setText(element.querySelector(".guidance"), reading.guidance);
}

function setState(label, notice) {
  setText(byId("state"), label);
  byId("state").classList.toggle("live", label === "Live");
  setText(byId("notice"), notice);
  byId("check").hidden = !(about.kiosk && label === "Live");
}

function clearPicture() {
  shown = null;
  picture.clear();
}

function showOutage(label, notice) {
  epoch += 1;
  removeCards();
  clearPicture(); // the last person's face goes with their numbers
  byId("unfinished").hidden = true;
  document.body.classList.remove("listed");
  setState(label, notice);
}

function drawWave({ element, samples, lag_s }, time_s) {
  const canvas = element.querySelector(".wave");
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
  const start_s = time_s - lag_s - WAVE_S;
  while (samples.length && samples[0][0] < start_s - 0.2) samples.shift();
  const values = samples.map(([, value]) => value);
  const low = Math.min(...values);
  const span = Math.max(...values) - low || 1;
  const pen = Object.assign(canvas.getContext("2d"), {
    strokeStyle: "#fb7185", lineWidth: 2 * devicePixelRatio, lineJoin: "round",
  });
  samples.forEach(([sample_s, value], index) => {
    const point = [((sample_s - start_s) / WAVE_S) * width, height * (0.88 - (0.76 * (value - low)) / span)];
    if (index && sample_s - samples[index - 1][0] < 0.25) pen.lineTo(...point);
    else pen.moveTo(...point);
  });
  pen.stroke();
}

function sceneOf(frame) {
  const faces = [...frame.faces, ...frame.left_out].map((face) => {
    const card = cards.get(face.face_id);
    const name = face.face_id < 0 ? "Too many faces" : `Face ${face.face_id}`;
    const label = `${name}${card?.rate == null ? "" : ` · ${card.rate.toFixed(0)} bpm`}`;
    return { ...face, rated: card?.reading.heart_rate_bpm != null, label: about.kiosk ? "" : label };
  });
  return { ...frame, faces, region: about.region };
}

function drawLabels() {
  if (shown) picture.label(sceneOf(shown));
}

// One picture is asked for at a time, so a slow or hidden page costs the command only what it shows.
async function drawFrames() {
  for (let frame = null; frame !== newest; ) {
    picture.shape(newest);
    const asked = epoch;
    frame = newest;
    const bitmap = await picture.fetch(`picture${location.search}`);
    if (asked !== epoch || !bitmap) {
      bitmap?.close();
      if (!end) clearPicture();
      continue;
    }
    shown = newest; // the picture is the command's latest, which may be later than the frame that prompted it
    picture.draw(bitmap, sceneOf(shown));
    for (const card of cards.values()) drawWave(card, shown.time_s);
  }
  newest = null;
}

function followFaces({ faces, time_s }) {
  const inView = new Map(faces.map((face) => [face.face_id, face]));
  const isFresh = (card) => Math.abs(time_s - card.reading.time_s) <= STALE_S;
  removeCards((faceId) => inView.has(faceId));
  for (const [faceId, face] of inView) {
    const card = Object.assign(cardOf(faceId), { guided: face.code !== "no_face" });
    if (!isFresh(card)) show(card, WAITING);
    if (card.guided) setText(card.element.querySelector(".guidance"), face.guidance);
    card.element.classList.toggle("hinted", card.guided && face.code !== "ok");
  }
}

function followCheck({ check }) {
  const faceId = check.face_id;
  removeCards((each, card) => each === faceId && (check.result || !card.isResult));
  if (check.result) show(cardOf(faceId), check.result, true);
  else if (faceId != null) cardOf(faceId);
  setText(byId("say"), check.guidance);
  byId("progress").value = check.progress;
}

const handlers = {
  about(event) {
    [about, end] = [event, null];
    document.body.classList.toggle("kiosk", about.kiosk);
    showOutage("Connecting", "Waiting for video.");
    handlers.warnings({ warnings: [] });
    byId("source").textContent = about.source;
    byId("engine").textContent = about.engine;
  },
  warnings({ warnings }) {
    setLines(byId("warnings"), warnings);
  },
  reading(reading) {
    if (reading.status === "no_face" && !cards.has(reading.face_id)) return;
    if (about.kiosk && !cards.has(reading.face_id)) return;
    const card = cardOf(reading.face_id);
    if (!card.isResult) show(card, reading);
    card.samples.push(...reading.pulse_times_s.map((time_s, index) => [time_s, reading.pulse[index]]));
    // Samples arrive a second's worth at a time: scroll that far behind, and the line runs smoothly.
    if (reading.pulse.length) card.lag_s = 1 + reading.time_s - reading.pulse_times_s.at(-1);
  },
  frame(frame) {
    if (!frame.last) setState("Live", `No face in view. ${frame.guidance}`);
    (frame.check ? followCheck : followFaces)(frame);
    const busy = newest !== null;
    newest = frame;
    if (!busy) drawFrames();
  },
  beat() {},
  silence() {
    showOutage("No signal", "No video is coming from the source.");
  },
  end(event) {
    end = event;
    setState(end.stopped ? "Stopped" : "Ended", end.notice);
    removeCards((faceId) => end.faces.some((face) => face.face_id === faceId));
    document.body.classList.toggle("listed", Boolean(end.listed));
    setLines(byId("unfinished"), end.unfinished);
    byId("unfinished").hidden = !end.unfinished.length;
    for (const face of end.faces) {
      const card = cardOf(face.face_id);
      show(card, face, true);
      if (face.title) card.element.querySelector("h2").textContent = face.title;
      card.element.querySelector(".wave").hidden = !card.samples.length;
      byId("faces").append(card.element); // in the order given
    }
    drawLabels();
  },
};

// A suspended command or a stalled network closes nothing, so the page keeps its own time.
function connect() {
  const feed = new EventSource(`events${location.search}`);
  let timer;
  let leastDelay_s = Infinity;
  const lose = (notice) => {
    clearTimeout(timer);
    feed.close();
    if (!end?.stays) showOutage("Disconnected", notice);
    setTimeout(connect, 1000 * RETRY_S);
  };
  const listen = () => {
    clearTimeout(timer);
    timer = setTimeout(lose, 1000 * DEAF_S, "rppg-edge does not answer. Trying again…");
  };
  feed.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    const delay_s = performance.now() / 1000 - event.sent_s;
    leastDelay_s = Math.min(leastDelay_s, delay_s);
    if (delay_s - leastDelay_s > DEAF_S) return lose("The connection is too slow to be live. Trying again…");
    listen();
    handlers[event.kind](event);
  };
  feed.onerror = () => {
    const refused = feed.readyState === EventSource.CLOSED; // a restarted command has a new key
    lose(refused ? "Open the address that rppg-edge printed." : "rppg-edge has stopped, or cannot be reached.");
  };
  listen();
}

addEventListener("resize", drawLabels);
connect();
