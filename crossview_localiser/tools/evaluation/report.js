const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const BLUE = "#0b63c5", AMBER = "#d97706", RED = "#e11d48", VIOLET = "#d946ef";
const CONFIG = { responsive: true, doubleClickDelay: 500, displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["select2d", "lasso2d", "toImage"] };
const BANDS = data.bands.map(([from, to]) => `M${from},0V1H${to}V0Z`).join("");
const [MAP] = data.maps, REACH = 14; // pixels from the track within which a click counts
const X_RANGE = range(0, MAP.x, MAP.x + MAP.sizex), Y_RANGE = range(1, MAP.y - MAP.sizey, MAP.y);
let shot = data.shots[0];

// The map, and any of the drive that lies off it.
function range(axis, ...edges) {
  const all = [...edges, ...data.smoothed[axis], ...data.shots.map((each) => each.guess?.[axis])].filter(Number.isFinite);
  return [Math.min(...all), Math.max(...all)];
}

// An axis as the reader has zoomed it, so that drawing again keeps the view.
function kept(id, name, first) {
  const axis = byId(id).layout?.[name];
  return axis ? { range: [...axis.range], autorange: axis.autorange } : first;
}

async function loadPlotly() {
  const packed = await fetch("data:application/gzip;base64," + byId("plotly").textContent);
  const script = document.createElement("script");
  script.textContent = await new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(script);
}

function drawMap() {
  const line = (name, xy, color, more) => xy && { name, x: xy[0], y: xy[1], mode: "lines", line: { color, width: 2 }, ...more };
  const image = (placed) => ({ ...placed, xref: "x", yref: "y", sizing: "stretch", layer: "below" });
  const axis = (text) => ({ title: { text, standoff: 6 }, automargin: true, showgrid: false, zeroline: false, exponentformat: "none" });
  const [x, y, yaw] = shot.guess ?? [], rivals = shot.rivals?.length ? shot.rivals : [[]]; // an empty trace would leave the legend
  const traces = [
    line("truth", data.truth, "#9ca3af"),
    line("odometry alone", data.odometry, "#16a34a", { hoverinfo: "skip" }),
    line("smoothed", data.smoothed, VIOLET),
    line("published", data.track, BLUE, { mode: "lines+markers", marker: { size: 4 } }),
    {
      name: "this frame, smoothed", mode: "markers", x: [shot.smoothed?.[0]], y: [shot.smoothed?.[1]], showlegend: false,
      marker: { color: VIOLET, size: 10, line: { width: 1 } },
    },
    {
      name: "rivals", mode: "markers", marker: { color: RED, size: 11, symbol: "x" },
      x: rivals.map((rival) => rival[0]), y: rivals.map((rival) => rival[1]), text: rivals.map((rival) => `log odds ${rival[2]}`),
    },
    {
      name: "best guess", mode: "markers", x: [x], y: [y],
      marker: { color: "#facc15", size: 17, symbol: "arrow", angle: 90 - ((yaw ?? 0) * 180) / Math.PI, line: { width: 1 } },
    },
  ];
  const images = [data.maps[byId("rocks")?.checked ? 1 : 0], byId("laid").checked && shot.laid].filter(Boolean).map(image);
  return Plotly.react("map", traces.filter(Boolean), {
    images, dragmode: "pan", plot_bgcolor: "#303030", margin: { l: 45, r: 5, t: 28, b: 40 },
    legend: { orientation: "h", y: 0, yref: "container", yanchor: "bottom", uirevision: "kept" },
    xaxis: { ...axis("x (m)"), ...kept("map", "xaxis", { range: [...X_RANGE] }) },
    yaxis: { ...axis("y (m)"), ...kept("map", "yaxis", { range: [...Y_RANGE] }), scaleanchor: "x" },
  }, { ...CONFIG, scrollZoom: true, doubleClick: "reset" });
}

function drawPlots() {
  const bound = (n, yaxis) => ({ name: "reported 95% bound", x: data.seconds, y: data.bounds[n], yaxis, mode: "lines", line: { color: AMBER }, showlegend: !n });
  const dots = (name, x, y, yaxis, color, size = 4) => x?.length && { name, x, y, yaxis, mode: "markers", marker: { color, size }, showlegend: yaxis === "y" };
  const now = { type: "line", x0: shot.seconds, x1: shot.seconds, y0: 0, y1: 1, yref: "paper", line: { width: 1 } };
  const axis = (text, domain) => ({ title: { text, font: { size: 12 } }, domain, rangemode: "tozero", fixedrange: true });
  const { within = [], beyond = [] } = data.errors ?? {};
  const traces = [
    bound(0, "y"), bound(1, "y2"),
    dots("error", within[0], within[1], "y", BLUE), dots("beyond the bound", beyond[0], beyond[1], "y", RED, 7),
    ...[within, beyond].map((errors) => dots("error", errors[0], errors[2], "y2", BLUE)),
    dots("fit", data.seconds, data.ratios, "y3", "#15803d"),
  ];
  const bands = { type: "path", path: BANDS, yref: "paper", fillcolor: "#fecaca", line: { color: "#fecaca", width: 1 }, layer: "below" };
  return Plotly.react("plots", traces.filter(Boolean), {
    margin: { l: 55, r: 5, t: 25, b: 40 }, hovermode: "x", shapes: [bands, now],
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
    legend: { orientation: "h", y: 1, yanchor: "bottom", uirevision: "kept" },
    xaxis: { title: { text: "time (s)" }, anchor: "y3", ...kept("plots", "xaxis", {}) },
    yaxis: axis("position (cm)", [0.7, 1]), yaxis2: axis("heading (°)", [0.35, 0.65]), yaxis3: axis("fit (nats)", [0, 0.3]),
  }, { ...CONFIG, scrollZoom: false, displayModeBar: false });
}

function show(next = shot) {
  shot = next;
  byId("slider").value = data.shots.indexOf(nearest(data.shots, "frame", shot.frame));
  byId("picture").src = shot.picture ?? "data:,";
  byId("seen").classList.toggle("bare", !shot.picture);
  byId("caption").textContent = `Frame ${shot.frame}, at ${shot.seconds} s: ${shot.text}`;
  return Promise.all([drawMap(), drawPlots()]);
}

function nearest(shots, key, value) {
  return shots.reduce((best, each) => (Math.abs(each[key] - value) < Math.abs(best[key] - value) ? each : best));
}

function shotOf(frame) {
  return [...data.shots, ...data.bare].find((each) => each.frame === frame);
}

// Plotly reports clicks only on its points. This takes one anywhere in a plot's area, as x, y and the x in a pixel.
function onClick(id, handle) {
  const plot = byId(id);
  let pressed;
  plot.addEventListener("pointerdown", (event) => (pressed = event.target.matches(".nsewdrag") && event), true);
  addEventListener("pointerup", (event) => {
    const start = pressed;
    pressed = null;
    if (!start || Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 4) return;
    const box = start.target.getBoundingClientRect(), [left, right] = plot.layout.xaxis.range, [low, high] = plot.layout.yaxis.range ?? [];
    const pixel = (right - left) / box.width, up = (box.bottom - event.clientY) / box.height;
    setTimeout(handle, 0, left + (event.clientX - box.left) * pixel, low + up * (high - low), pixel);
  });
}

function clickOnMap(x, y, pixel) {
  let best = { miss: REACH * pixel };
  for (const [xs, ys, frames] of [data.track, data.smoothed]) {
    for (const n of xs.keys()) {
      if (xs[n] === null) continue;
      const next = Number.isFinite(xs[n + 1]) ? n + 1 : n, dx = xs[next] - xs[n], dy = ys[next] - ys[n];
      const share = Math.min(1, Math.max(0, ((x - xs[n]) * dx + (y - ys[n]) * dy) / (dx * dx + dy * dy) || 0));
      const miss = Math.hypot(xs[n] + share * dx - x, ys[n] + share * dy - y);
      if (miss < best.miss) best = { miss, frame: frames[n] + share * (frames[next] - frames[n]) };
    }
  }
  if ("frame" in best) show(nearest(data.shots, "frame", best.frame));
}

function clickOnPlots(seconds, _, pixel) {
  const bandWithin = (reach) => data.bands.find(([from, to]) => from - reach <= seconds && seconds <= to + reach);
  const [, , first, last] = bandWithin(0) ?? bandWithin(pixel) ?? [0, 0, 0, Infinity];
  const inside = data.shots.filter((each) => first <= each.frame && each.frame <= last);
  show(inside.length ? nearest(inside, "seconds", seconds) : shotOf(first));
}

function stepWithKey(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const onwards = data.shots.filter((each) => (each.frame - shot.frame) * step > 0);
  if (onwards.length) show(nearest(onwards, "frame", shot.frame));
}

loadPlotly().then(() => show()).then(() => {
  byId("slider").oninput = () => show(data.shots[byId("slider").value]);
  for (const box of document.querySelectorAll("[type=checkbox]")) box.oninput = () => show();
  for (const button of document.querySelectorAll("[data-frame]")) {
    button.onclick = () => {
      show(shotOf(Number(button.dataset.frame)));
      byId("viewer").scrollIntoView();
    };
  }
  onClick("map", clickOnMap);
  onClick("plots", clickOnPlots);
  addEventListener("keydown", stepWithKey);
  document.body.dataset.ready = "yes";
});
