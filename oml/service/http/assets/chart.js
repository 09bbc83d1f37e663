// A line chart over time or over events, as SVG at the container's own size.

import { clock, count, html, number, svg } from "./common.js";

const MARGIN = { left: 52, right: 10, top: 10, bottom: 24 };
const GAP_SECONDS = 10;

function linearAxis(values) {
  const low = Math.min(0, ...values);
  const high = Math.max(0, ...values);
  const rough = (high - low || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  // An end that barely passes a tick does not earn a whole step of empty space.
  const first = Math.floor(low / step + 0.25);
  const last = Math.max(Math.ceil(high / step - 0.25), first + 1);
  const [from, to] = [Math.min(first * step, low), Math.max(last * step, high)];
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
  return { ticks, place: (value) => (value - from) / (to - from) };
}

function logAxis(values) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  if (!logs.length) return linearAxis(values);
  const first = Math.floor(Math.min(...logs));
  const decades = Math.max(Math.ceil(Math.max(...logs)) - first, 1);
  const step = Math.ceil(decades / 5);
  const steps = Math.ceil(decades / step);
  const ticks = Array.from({ length: steps + 1 }, (_, i) => 10 ** (first + i * step));
  return { ticks, place: (value) => Math.max(0, (Math.log10(value) - first) / (steps * step)) };
}

/** Runs of samples that have this figure, cut where none was taken for a while. */
function runs(samples, key, gap) {
  const found = [];
  let last = -Infinity;
  for (const sample of samples.filter((each) => each[key] !== null)) {
    if (sample.time - last > gap || !found.length) found.push([]);
    found.at(-1).push(sample);
    last = sample.time;
  }
  return found;
}

/** Where the horizontal axis starts and ends, with its ticks as [place, label]. */
function timeAxis(samples, now, width) {
  const span = Math.max(now - samples[0].time, 20);
  const step = [5, 10, 15, 30, 60, 120].find((s) => (s / span) * width > 70) ?? 300;
  const label = (back) => (back === 0 ? "now" : step < 60 ? `−${back} s` : `−${back / 60} min`);
  const ticks = Array.from({ length: Math.floor(span / step) + 1 }, (_, i) => [now - i * step, label(i * step)]);
  return { from: now - span, to: now, ticks, gap: GAP_SECONDS, name: clock };
}

function eventAxis(samples) {
  const to = samples.at(-1).time;
  const ticks = linearAxis([to]).ticks.filter((tick) => tick <= to && Number.isInteger(tick));
  const name = (events) => `Up to event ${count(events)}`;
  return { from: 0, to, ticks: ticks.map((tick) => [tick, number(tick)]), gap: Infinity, name };
}

export class Chart {
  constructor(node, title) {
    Object.assign(this, { node, title, pointer: null, data: null });
    node.addEventListener("pointermove", (event) => this.point(event.clientX));
    node.addEventListener("pointerleave", () => this.point(null));
    new ResizeObserver(() => this.draw()).observe(node);
  }

  /**
   * `lines` are {key, label, style}. With `band`, the space between the first two is shaded.
   * Without `now`, a sample's `time` is a count of events.
   */
  update(data) {
    this.data = data;
    this.draw();
  }

  point(clientX) {
    this.pointer = clientX === null ? null : clientX - this.node.getBoundingClientRect().left;
    this.draw();
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.node;
    if (!this.data || !width) return;
    const { samples, lines, now, band, empty, logarithmic } = this.data;
    const known = samples.filter((sample) => lines.every(({ key }) => sample[key] !== null));
    if (!known.length) return this.node.replaceChildren(html("p", { class: "empty" }, empty));

    const values = known.flatMap((sample) => lines.map(({ key }) => sample[key]));
    const axis = (logarithmic ? logAxis : linearAxis)(values);
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const along = now ? timeAxis(samples, now, right - MARGIN.left) : eventAxis(samples);
    const x = (time) => MARGIN.left + ((time - along.from) / (along.to - along.from)) * (right - MARGIN.left);
    const y = (value) => bottom - axis.place(value) * (bottom - MARGIN.top);
    const trace = (run, key) => run.map((s) => `${x(s.time).toFixed(1)},${y(s[key]).toFixed(1)}`);

    const plot = svg("svg", { width, height, role: "img", "aria-label": this.title });
    for (const tick of axis.ticks) {
      plot.append(
        svg("line", { class: "rule", x1: MARGIN.left, x2: right, y1: y(tick), y2: y(tick) }),
        svg("text", { x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" }, number(tick)),
      );
    }
    for (const [place, label] of along.ticks) {
      const anchor = x(place) > right - 15 ? "end" : "middle";
      plot.append(svg("text", { x: x(place), y: height - 5, "text-anchor": anchor }, label));
    }
    for (const run of band ? runs(known, lines[0].key, along.gap) : []) {
      const points = [...trace(run, lines[0].key), ...trace(run, lines[1].key).reverse()];
      plot.append(svg("polygon", { class: `band ${lines[0].style}`, points: points.join(" ") }));
    }
    for (const { key, style } of lines) {
      for (const run of runs(known, key, along.gap)) {
        plot.append(svg("polyline", { class: `line ${style}`, points: trace(run, key).join(" ") }));
      }
    }

    const away = (sample) => Math.abs(x(sample.time) - (this.pointer ?? width));
    const marked = known.reduce((best, sample) => (away(sample) <= away(best) ? sample : best));
    const at = x(marked.time);
    for (const { key, style } of lines) {
      plot.append(svg("circle", { class: `dot ${style}`, cx: at, cy: y(marked[key]), r: 3.5 }));
    }
    this.node.replaceChildren(plot);
    if (this.pointer === null) return;
    plot.prepend(svg("line", { class: "cursor", x1: at, x2: at, y1: MARGIN.top, y2: bottom }));
    const rows = lines.map(({ key, label, style }) =>
      html("div", { class: `key ${style}` }, `${label} `, html("b", {}, number(marked[key]))),
    );
    const tip = html("div", { class: "tip" }, html("div", {}, along.name(marked.time)), ...rows);
    if (at > width / 2) tip.style.right = `${width - at + 10}px`;
    else tip.style.left = `${at + 10}px`;
    this.node.append(tip);
  }
}
