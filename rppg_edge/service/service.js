// Shows each camera's state, and its picture if the service gives them. Nothing stays on screen once it is not current.

import { Picture } from "./picture.js";

const OVERVIEW_S = 1;
const PICTURE_S = 0.2;
const PATIENCE_S = 3;
const MOST_PICTURES = 3; // at once: a browser opens six connections, and the overview must not wait for one

const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
const inWords = (code) => code.replaceAll("_", " ");
const cards = new Map(); // name: { element, picture, faces, pictured, busy, asked_ms }
let token = ""; // kept only while the page is open

function ask(path) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  return fetch(path, { headers, signal: AbortSignal.timeout(1000 * PATIENCE_S) });
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text; // or a screen reader would repeat it
}

function setState(label, warning) {
  setText(byId("state"), label);
  byId("state").classList.toggle("live", label === "OK");
  if (byId("warnings").textContent === warning) return;
  byId("warnings").replaceChildren(...(warning ? [Object.assign(document.createElement("p"), { textContent: warning })] : []));
}

function keepCards(names) {
  for (const [name, card] of cards) {
    if (names.includes(name)) continue;
    card.element.remove();
    cards.delete(name);
  }
  setText(byId("source"), names.length ? `${names.length} camera${names.length > 1 ? "s" : ""}` : "");
}

function cardOf(name) {
  if (!cards.has(name)) {
    const element = copyOf("camera");
    element.querySelector("h2").textContent = name;
    byId("cameras").append(element);
    cards.set(name, { element, picture: new Picture(element.querySelector(".picture")), asked_ms: 0 });
  }
  return cards.get(name);
}

function personRow({ face_id, status, heart_rate_bpm, respiration_bpm }, fault) {
  const row = copyOf("person");
  const breathing = respiration_bpm == null ? "" : `${respiration_bpm.toFixed(0)} breaths/min`;
  row.querySelector(".who").textContent = `Face ${face_id}`;
  row.querySelector("b").textContent = heart_rate_bpm?.toFixed(0) ?? "–";
  row.querySelector(".more").textContent = status === "ok" ? breathing : inWords(fault ?? status);
  return row;
}

function showCamera(name, camera, { faces, preview }) {
  const card = cardOf(name);
  const { element } = card;
  const { guidance } = camera;
  card.faces = faces.filter((face) => face.camera === name);
  card.pictured = preview && camera.state === "running";
  card.picture.element.hidden = !preview;
  if (!card.pictured) card.picture.clear();
  element.classList.toggle("ok", camera.state === "running" && !camera.fault);
  element.querySelector(".people").replaceChildren(...card.faces.map((face) => personRow(face, camera.fault)));
  setText(element.querySelector(".status"), inWords(camera.fault ?? camera.state));
  const said = guidance?.code === "no_face" ? "No face is in view." : guidance?.advice || guidance?.text;
  setText(element.querySelector(".guidance"), camera.error ?? said ?? "");
  const counts = { Frames: camera.frames, dropped: camera.dropped_frames, restarts: camera.restarts };
  element.querySelector(".counts").textContent = Object.entries(counts)
    .map(([what, count]) => `${what} ${count.toLocaleString("en")}`)
    .join(", ");
}

function showOverview(overview) {
  const { mqtt, cameras } = overview;
  const brokerDown = mqtt && !mqtt.connected;
  setState(overview.status === "ok" ? "OK" : "Degraded", brokerDown ? `MQTT: ${mqtt.error ?? "it is connecting"}` : "");
  keepCards(Object.keys(cameras));
  for (const [name, camera] of Object.entries(cameras)) showCamera(name, camera, overview);
  const pictures = overview.preview ? "" : " Pictures are off; preview = true under [http] shows them.";
  setText(byId("about"), `Version ${overview.version}.${pictures}`);
}

async function askForToken() {
  keepCards([]);
  setState("Locked", token ? "That is not the token." : "");
  byId("login").hidden = false;
  byId("token").focus();
  await new Promise((entered) => byId("login").addEventListener("submit", entered, { once: true }));
  token = byId("token").value.trim();
  byId("login").reset();
  byId("login").hidden = true;
}

async function followOverview() {
  for (;;) {
    try {
      const response = await ask("overview");
      if (response.status === 401) {
        await askForToken();
        continue;
      }
      showOverview(await response.json());
    } catch {
      keepCards([]);
      setState("Disconnected", "The service has stopped, or cannot be reached. Trying again…");
    }
    await pause(OVERVIEW_S);
  }
}

function labelled(face, readings) {
  const rate = readings.find((reading) => reading.face_id === face.face_id)?.heart_rate_bpm;
  const name = face.face_id < 0 ? "Too many faces" : `Face ${face.face_id}`;
  return { ...face, rated: rate != null, label: rate == null ? name : `${name} · ${rate.toFixed(0)} bpm` };
}

async function drawPicture(name, card) {
  const width = Math.round(card.picture.canvas.clientWidth * devicePixelRatio);
  try {
    const scene = await (await ask(`picture?${new URLSearchParams({ camera: name, width })}`)).json();
    const bitmap = await createImageBitmap(new Blob([Uint8Array.from(atob(scene.jpeg), (letter) => letter.charCodeAt(0))]));
    if (card.pictured) card.picture.draw(bitmap, { ...scene, faces: scene.faces.map((face) => labelled(face, card.faces)) });
  } catch {
    card.picture.clear(); // the overview says what is wrong
  }
}

// Only pictures that are on screen are asked for, the one that has waited longest first.
async function followPictures() {
  const isDue = ([, card]) => {
    const { top, bottom } = card.picture.element.getBoundingClientRect();
    return card.pictured && !card.busy && performance.now() - card.asked_ms > 1000 * PICTURE_S && bottom > 0 && top < innerHeight;
  };
  for (;;) {
    const [name, card] = (document.hidden ? [] : [...cards]).filter(isDue).sort((a, b) => a[1].asked_ms - b[1].asked_ms)[0] ?? [];
    if (card) {
      Object.assign(card, { busy: true, asked_ms: performance.now() });
      await drawPicture(name, card);
      card.busy = false;
    } else {
      await pause(PICTURE_S / 2);
    }
  }
}

byId("login").addEventListener("submit", (event) => event.preventDefault());
followOverview();
for (let count = 0; count < MOST_PICTURES; count += 1) followPictures();
