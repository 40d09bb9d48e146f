const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const BLUE = "#0b63c5", AMBER = "#d97706";
const CONFIG = { responsive: true, scrollZoom: true, displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["select2d", "lasso2d", "toImage"] };
const GAPS = data.gaps.map(([from, to]) => `M${from},0V1H${to}V0Z`).join("");
const X_RANGE = range(0, data.map.x, data.map.x + data.map.sizex), Y_RANGE = range(1, data.map.y - data.map.sizey, data.map.y);

// The map, and any of the drive that lies off it.
function range(axis, ...edges) {
  const all = [...edges, ...data.track[axis], ...data.shots.map((each) => each.guess?.[axis])].filter(Number.isFinite);
  return [Math.min(...all), Math.max(...all)];
}

async function loadPlotly() {
  const packed = await fetch("data:application/gzip;base64," + byId("plotly").textContent);
  const script = document.createElement("script");
  script.textContent = await new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(script);
}

function drawMap(shot) {
  const line = (name, xy, color, more) => xy && { name, x: xy[0], y: xy[1], mode: "lines", line: { color, width: 2 }, ...more };
  const image = (placed, opacity) => ({ ...placed, xref: "x", yref: "y", sizing: "stretch", layer: "below", opacity });
  const axis = { showgrid: false, zeroline: false, exponentformat: "none" };
  const [x, y, yaw] = shot.guess ?? [];
  const traces = [
    line("truth", data.truth, "#9ca3af"),
    line("odometry alone", data.odometry, "#16a34a", { hoverinfo: "skip" }),
    line("published", data.track, BLUE, { mode: "lines+markers", marker: { size: 4 }, customdata: data.seconds }),
    {
      name: "rivals", mode: "markers", marker: { color: "#e11d48", size: 11, symbol: "x" },
      x: shot.rivals.map((rival) => rival[0]), y: shot.rivals.map((rival) => rival[1]),
      text: shot.rivals.map((rival) => `log odds ${rival[2]}`),
    },
    {
      name: "best guess", mode: "markers", x: [x], y: [y],
      marker: { color: "#facc15", size: 17, symbol: "arrow", angle: 90 - ((yaw ?? 0) * 180) / Math.PI, line: { width: 1 } },
    },
  ];
  const images = [image(data.map, 1)];
  if (data.rocks && byId("rocks").checked) images.push(image(data.rocks, 0.6));
  if (shot.laid && byId("laid").checked) images.push(image(shot.laid, 1));
  return Plotly.react("map", traces.filter(Boolean), {
    images, uirevision: "kept", dragmode: "pan", plot_bgcolor: "#303030", margin: { l: 70, r: 5, t: 5, b: 25 },
    legend: { orientation: "h", y: -0.07 },
    xaxis: { ...axis, range: [...X_RANGE] },
    yaxis: { ...axis, range: [...Y_RANGE], scaleanchor: "x" },
  }, CONFIG);
}

function drawPlots(shot) {
  const bound = (n, yaxis) => ({ name: "reported 95% bound", x: data.seconds, y: data.bounds[n], yaxis, mode: "lines", line: { color: AMBER }, showlegend: !n });
  const dots = (name, x, y, yaxis, color) => y && { name, x, y, yaxis, mode: "markers", marker: { color, size: 4 }, showlegend: yaxis === "y" };
  const now = { type: "line", x0: shot.seconds, x1: shot.seconds, y0: 0, y1: 1, yref: "paper", line: { width: 1 } };
  const axis = (text, domain) => ({ title: { text }, domain, rangemode: "tozero", fixedrange: true });
  const traces = [
    bound(0, "y"), bound(1, "y2"),
    dots("error", data.errors?.[0], data.errors?.[1], "y", BLUE), dots("error", data.errors?.[0], data.errors?.[2], "y2", BLUE),
    dots("fit", data.seconds, data.ratios, "y3", "#15803d"),
  ];
  const gaps = { type: "path", path: GAPS, yref: "paper", fillcolor: "#fecaca", line: { color: "#fecaca", width: 1 }, layer: "below" };
  return Plotly.react("plots", traces.filter(Boolean), {
    uirevision: "kept", margin: { l: 60, r: 5, t: 25, b: 40 }, legend: { orientation: "h", y: 1, yanchor: "bottom" }, hovermode: "x",
    shapes: [gaps, now],
    xaxis: { title: { text: "seconds" }, anchor: "y3" },
    yaxis: axis("position (cm)", [0.7, 1]), yaxis2: axis("heading (°)", [0.35, 0.65]), yaxis3: axis("log ratio", [0, 0.3]),
  }, CONFIG);
}

function show() {
  const shot = data.shots[byId("slider").value];
  byId("picture").src = shot.picture;
  byId("caption").textContent = `Frame ${shot.frame}, at ${shot.seconds} s: ${shot.text}`;
  return Promise.all([drawMap(shot), drawPlots(shot)]);
}

function goTo(key, value) {
  const misses = data.shots.map((shot) => Math.abs(shot[key] - value));
  byId("slider").value = misses.indexOf(Math.min(...misses));
  show();
}

loadPlotly().then(show).then(() => {
  for (const id of ["slider", "rocks", "laid"]) byId(id).addEventListener("input", show);
  for (const button of document.querySelectorAll("[data-frame]")) button.onclick = () => goTo("frame", button.dataset.frame);
  byId("plots").on("plotly_click", ({ points }) => goTo("seconds", points[0].x));
  byId("map").on("plotly_click", ({ points }) => points[0].customdata === undefined || goTo("seconds", points[0].customdata));
  document.body.dataset.ready = "yes";
});
