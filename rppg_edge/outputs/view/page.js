// Draws the feed's events. A number stays on screen only while its face is being measured.

const WAVE_S = 6;
const STALE_S = 2; // readings come each second, so an older one belongs to before a gap
const WAITING = { status: "warming_up", guidance: "Hold still for a few seconds." };

const byId = (id) => document.getElementById(id);
const video = byId("video");
const cards = new Map(); // face id: { element, reading, samples: [[time_s, value]], lag_s }
const feed = new EventSource(`events${location.search}`);
let newest = null; // the frame that is being decoded, or waits to be
let epoch = 0; // counts outages, so that a frame from before one is not drawn after it

function cardOf(faceId) {
  if (!cards.has(faceId)) {
    const element = byId("card").content.firstElementChild.cloneNode(true);
    element.querySelector("h2").textContent = `Face ${faceId}`;
    byId("faces").append(element);
    cards.set(faceId, { element, samples: [], lag_s: 0 });
    show(cards.get(faceId), WAITING);
  }
  return cards.get(faceId);
}

function removeCard(faceId) {
  cards.get(faceId)?.element.remove();
  cards.delete(faceId);
}

function show(card, reading) {
  const { element } = card;
  const ok = reading.heart_rate_bpm != null;
  card.reading = reading;
  element.classList.toggle("ok", ok);
  for (const cell of element.querySelectorAll("[data-vital]")) {
    cell.textContent = reading[cell.dataset.vital]?.toFixed(0) ?? "–";
  }
  element.querySelector(".status").textContent = reading.status.replaceAll("_", " ");
  element.querySelector(".confidence").textContent = ok ? `${Math.round(100 * reading.confidence)}%` : "–";
  element.querySelector("progress").value = ok ? reading.confidence : 0;
  element.querySelector(".guidance").textContent = reading.guidance;
}

function setState(label, notice) {
  byId("state").textContent = label;
  byId("state").classList.toggle("live", label === "Live");
  byId("notice").textContent = notice;
}

function showOutage(label, notice) {
  epoch += 1;
  for (const faceId of cards.keys()) removeCard(faceId);
  video.classList.add("stale");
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

function drawBox(pen, face, unit) {
  const rate = cards.get(face.face_id)?.reading.heart_rate_bpm;
  const label = `Face ${face.face_id}${rate == null ? "" : ` · ${rate.toFixed(0)} bpm`}`;
  const corner = -face.size_px / 2;
  pen.save();
  pen.translate(face.x_px, face.y_px);
  pen.rotate(face.roll_rad);
  pen.strokeStyle = pen.fillStyle = rate == null ? "#fbbf24" : "#34d399";
  pen.lineWidth = 2 * unit;
  pen.font = `600 ${14 * unit}px system-ui, sans-serif`;
  pen.beginPath();
  pen.roundRect(corner, corner, face.size_px, face.size_px, 10 * unit);
  pen.stroke();
  pen.beginPath();
  pen.roundRect(corner, corner - 30 * unit, pen.measureText(label).width + 16 * unit, 24 * unit, 6 * unit);
  pen.fill();
  pen.fillStyle = "#0b1020";
  pen.fillText(label, corner + 8 * unit, corner - 13 * unit);
  pen.restore();
}

async function drawFrames() {
  for (let frame = null; frame !== newest; ) {
    frame = newest;
    // A bitmap can be freed at once; an image with a new address each frame would fill the browser's cache.
    const jpeg = Uint8Array.from(atob(frame.jpeg), (letter) => letter.charCodeAt(0));
    const picture = await createImageBitmap(new Blob([jpeg])).catch(() => null);
    if (frame.epoch !== epoch || !picture) continue;
    const scale = 1280 / Math.max(frame.width, frame.height); // more than the picture has, for crisp labels
    Object.assign(video, { width: frame.width * scale, height: frame.height * scale, className: "" });
    const pen = video.getContext("2d");
    pen.scale(scale, scale);
    pen.drawImage(picture, 0, 0, frame.width, frame.height);
    picture.close();
    for (const face of frame.faces) drawBox(pen, face, 1.6 / scale);
    for (const card of cards.values()) drawWave(card, frame.time_s);
  }
  newest = null;
}

const handlers = {
  about({ source, model, backend }) {
    showOutage("Connecting", "Waiting for video.");
    byId("source").textContent = source;
    byId("engine").textContent = `Model ${model} on ${backend}`;
  },
  reading(reading) {
    if (reading.status === "no_face" && !cards.has(reading.face_id)) return;
    const card = cardOf(reading.face_id);
    show(card, reading);
    card.samples.push(...reading.pulse_times_s.map((time_s, index) => [time_s, reading.pulse[index]]));
    // Samples arrive a second's worth at a time: scroll that far behind, and the line runs smoothly.
    if (reading.pulse.length) card.lag_s = 1 + reading.time_s - reading.pulse_times_s.at(-1);
  },
  frame(frame) {
    setState("Live", "No face in view. Face the camera.");
    const inView = new Set(frame.faces.map((face) => face.face_id));
    for (const [faceId, card] of cards) {
      const fresh = Math.abs(frame.time_s - card.reading.time_s) <= STALE_S;
      if (!fresh && inView.has(faceId)) show(card, WAITING);
      else if (!fresh) removeCard(faceId);
    }
    inView.forEach(cardOf);
    const busy = newest !== null;
    newest = { ...frame, epoch };
    if (!busy) drawFrames();
  },
  silence() {
    showOutage("No signal", "No video is coming from the source.");
  },
  end({ faces }) {
    feed.close();
    setState("Ended", "No face was found.");
    for (const face of faces) {
      const guidance = face.heart_rate_bpm == null ? face.guidance : "Over the whole source.";
      show(cardOf(face.face_id), { ...face, guidance });
    }
  },
};

feed.onmessage = ({ data }) => {
  const event = JSON.parse(data);
  handlers[event.kind](event);
};
feed.onerror = () => showOutage("Disconnected", "rppg-edge has stopped, or cannot be reached.");
