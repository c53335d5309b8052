// Draws a camera's picture with its boxes, labels and region, in <div class="picture"><canvas/><div class="labels"/></div>.
//
// A scene is { width, height, faces, region }. Each face is pictures.py's `place`, with a `label` if it has one, and
// `rated` if it has a heart rate. The region, if there is one, is [x, y, width, height] in shares of the frame.

const GAP_PX = 3;
const PATIENCE_S = 3;

export class Picture {
  constructor(element) {
    this.element = element;
    this.canvas = element.querySelector("canvas");
    this.labels = element.querySelector(".labels");
  }

  // Fetches the JPEG at `path?width=N`, for a bitmap or null. It waits while the tab is hidden, so that no picture is
  // encoded for nobody.
  async fetch(path) {
    await new Promise(requestAnimationFrame);
    const address = new URL(path, location);
    address.searchParams.set("width", Math.max(Math.round(this.canvas.clientWidth * devicePixelRatio), 1));
    try {
      const response = await fetch(address, { signal: AbortSignal.timeout(1000 * PATIENCE_S) });
      // A bitmap can be freed at once; an image with a new address each frame would fill the browser's cache.
      return await createImageBitmap(await response.blob());
    } catch {
      return null; // the page's own state says what is wrong
    }
  }

  shape({ width, height }) {
    this.element.style.setProperty("--aspect", width / height);
  }

  // Frees the bitmap.
  draw(bitmap, scene) {
    const { canvas } = this;
    this.shape(scene);
    const scale = (canvas.clientWidth * devicePixelRatio) / scene.width;
    Object.assign(canvas, { width: scene.width * scale, height: scene.height * scale });
    const pen = canvas.getContext("2d");
    const unit = devicePixelRatio / scale;
    pen.scale(scale, scale);
    pen.drawImage(bitmap, 0, 0, scene.width, scene.height);
    bitmap.close();
    pen.lineWidth = 2.5 * unit;
    for (const face of scene.faces) drawBox(pen, face, unit);
    if (scene.region?.some((share, index) => share !== (index < 2 ? 0 : 1))) {
      Object.assign(pen, { strokeStyle: "#f1f5f9", lineWidth: 2 * unit }).setLineDash([8 * unit, 6 * unit]);
      pen.strokeRect(...scene.region.map((share, index) => share * (index % 2 ? scene.height : scene.width)));
    }
    this.label(scene);
  }

  // Labels are the page's own text, so they keep their size however small the picture is.
  label(scene) {
    const faces = scene.faces.filter((face) => face.label);
    const labels = faces.map((face) =>
      Object.assign(document.createElement("span"), { textContent: face.label, className: face.rated ? "rated" : "" }),
    );
    this.labels.replaceChildren(...labels);
    const scale = this.canvas.clientWidth / scene.width;
    const sizes = labels.map((label) => ({ width: label.offsetWidth, height: label.offsetHeight }));
    const taken = [];
    faces.forEach((face, index) => {
      const box = { left: face.x_px - face.size_px / 2, top: face.y_px - face.size_px / 2, side: face.size_px };
      for (const key in box) box[key] *= scale;
      const spot = freeSpot(box, sizes[index], taken, this.canvas);
      if (!spot) return labels[index].remove();
      taken.push(spot);
      Object.assign(labels[index].style, { left: `${spot.left}px`, top: `${spot.top}px` });
    });
  }

  clear() {
    this.canvas.width += 0;
    this.labels.replaceChildren();
  }
}

function drawBox(pen, face, unit) {
  pen.save();
  pen.translate(face.x_px, face.y_px);
  pen.rotate(face.roll_rad);
  pen.strokeStyle = face.rated ? "#34d399" : "#fbbf24";
  pen.beginPath();
  pen.roundRect(-face.size_px / 2, -face.size_px / 2, face.size_px, face.size_px, 8 * unit);
  pen.stroke();
  pen.restore();
}

// The nearest row above or below a box in which its label lies inside the picture and covers no other label.
function freeSpot(box, { width, height }, taken, { clientWidth, clientHeight }) {
  const left = Math.max(Math.min(box.left, clientWidth - width), 0);
  const step = height + GAP_PX;
  const tops = [];
  for (let row = 0; row * step < clientHeight; row += 1) {
    tops.push(box.top - (row + 1) * step, box.top + box.side + GAP_PX + row * step);
  }
  for (let top = Math.max(box.top, 0); top < box.top + box.side; top += step) tops.push(top); // over a face that fills it
  const isClear = (top) => (other) =>
    left >= other.left + other.width || other.left >= left + width || Math.abs(top - other.top) >= height;
  const top = tops.find((top) => top >= 0 && top + height <= clientHeight && taken.every(isClear(top)));
  return top === undefined ? null : { left, top, width };
}
