// One model: its figures, its charts and its matrix.

import { Chart } from "./chart.js";
import { byId, count, counted, html, number, percent, show, words } from "./common.js";
import { points, verdictOf } from "./verdicts.js";
import { heatMap, ranking } from "./weights.js";

const SAMPLE_FIELDS = ["time", "events", "loss", "baseline", "lower", "upper"];

const lossChart = new Chart(byId("loss"), "Loss");
const regretChart = new Chart(byId("regret"), "Regret over time");
let latest = null;

const samplesOf = ({ history }) => history.map((row) => Object.fromEntries(SAMPLE_FIELDS.map((f, i) => [f, row[i]])));
const text = (id, value) => show(byId(id), value);

function verdictFigure({ model, service }) {
  const { verdict, evidence, base } = model;
  const [label, tone] = verdictOf(model, service);
  let note = evidence.share === null ? `${points(evidence.gain)} points` : `from ${percent(evidence.base_share)} to ${percent(evidence.share)}`;
  if (verdict === "too_early") note = `${counted(evidence.events, "event")} scored`;
  else if (verdict === "cannot_tell") note = "interleave some pages";
  else if (evidence.low === 0 && evidence.high === 0) note = "so that is kept";
  return [`Against ${base.replace(" distance", "")}`, label, note, tone];
}

/** No colour: whether a difference is real is the verdict's to say. */
function lossFigure({ recent_loss_ratio: ratio, ranks, base }) {
  const [title, other] = ["Recent loss", ranks ? base : "scaled Euclidean"];
  const times = (factor) => `${factor >= 100 && factor < 1e6 ? count(factor) : number(factor)}×`;
  if (ratio === null) return [title, "–", `${other} has none`];
  if (ratio > 1.05) return [title, `${times(ratio)} higher`, `than ${other}`];
  if (ratio > 0.95) return [title, "About equal", `to ${other}`];
  if (ratio > 0.5) return [title, `${Math.round(100 * (1 - ratio))}% lower`, `than ${other}`];
  return ratio > 1e-6 ? [title, `${times(1 / ratio)} lower`, `than ${other}`] : [title, "Almost none", ""];
}

function eventsFigure(model, samples, lag) {
  const last = samples.at(-1);
  const first = samples.find((sample) => last.time - sample.time <= 5);
  const notes = [];
  if (first !== last) {
    const rate = Math.max(0, last.events - first.events) / (last.time - first.time);
    notes.push(rate ? `${number(rate)} a second` : "idle");
  }
  if (lag !== null) notes.push(`lag ${number(lag)}`);
  return ["Events learned", count(model.events), notes.join(" · ") || `version ${count(model.version)}`];
}

export function modelFigures(page) {
  return [verdictFigure(page), lossFigure(page.model), eventsFigure(page.model, samplesOf(page), page.service.lag)];
}

function showLoss(page) {
  const { model, now } = page;
  const saved = model.source === "snapshot";
  const life = saved || byId("span").value === "life";
  const base = model.ranks ? model.base[0].toUpperCase() + model.base.slice(1) : "Scaled Euclidean";
  const what = model.ranks ? "The share of comparisons in the wrong order" : "Mean squared error";
  byId("span").hidden = saved;
  text("base", base);
  text("loss-note", `${what}, ${life ? "by events learned" : "over the last 1,000 or so events"}. Each was scored before it was learned.`);
  lossChart.update({
    samples: life ? model.curve.map(([time, loss, baseline]) => ({ time, loss, baseline })) : samplesOf(page),
    now: life ? null : now,
    lines: [
      { key: "baseline", label: base, style: "baseline" },
      { key: "loss", label: "Learned", style: "learned" },
    ],
    logarithmic: !model.ranks,
    empty: "Nothing has been recorded yet.",
  });
}

function regretTerms({ regret, recent_regret: recent, ranks }) {
  if (!regret) return [["–", "Not worked out yet."]];
  const { lower, upper, exact, one_matrix: one } = regret;
  const over = `${ranks ? "wrongly ordered events" : "in squared error"}, over ${counted(regret.events, "event")}`;
  const terms = [];
  if (exact) terms.push([number(lower), `${over}, against the best fixed matrix`]);
  else if (one) terms.push([`At least ${number(lower)}`, `${over}: one fixed matrix would have lost this much less`]);
  else terms.push([`${number(lower)} to ${number(upper)}`, `${over}, estimated from a sample`]);
  if (recent !== null) terms.push([number(recent), "for each recent event"]);
  if ((one ? lower : upper) < 0) terms.push(["Below 0", "the model did better than that matrix, as after a drift"]);
  return terms;
}

function showRegret(page) {
  const { model, now } = page;
  const band = model.regret?.exact === false && !model.regret.one_matrix;
  const lines = [
    { key: "lower", label: model.regret?.exact ? "Regret" : band ? "Lower estimate" : "At least", style: "regret" },
    ...(band ? [{ key: "upper", label: "Upper estimate", style: "regret" }] : []),
  ];
  byId("regret").hidden = model.source === "snapshot" || !model.regret;
  regretChart.update({ samples: samplesOf(page), now, lines, band, empty: "" });
  show(byId("regret-terms"), regretTerms(model).flatMap(([value, meaning]) => [html("dt", {}, value), html("dd", {}, meaning)]));
}

function showWins({ evidence: { measure, share, base_share: theirs }, base }) {
  byId("wins").hidden = measure !== "interleaving" || share === null;
  if (byId("wins").hidden) return;
  const bar = html("i");
  bar.style.width = percent(share);
  const side = (style, name, value) => html("span", { class: `key ${style}` }, `${name} `, html("b", {}, percent(value)));
  show(byId("teams"), side("learned", "Learned", share), side("baseline", base[0].toUpperCase() + base.slice(1), theirs), html("span", { class: "bar" }, bar));
}

function showBreakdown({ breakdown }) {
  const parts = Object.entries(breakdown?.shares ?? {});
  byId("learned").hidden = !parts.some(([, share]) => share);
  if (byId("learned").hidden) return;
  const list = (title, rows) =>
    rows.length > 0 && html("div", {}, html("h3", { class: "muted" }, title), html("dl", {}, ...rows.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])));
  const gain = (name, { gain, events }) => [`${name} queries (${counted(events, "page")})`, events ? points(gain) : "–"];
  const moved = (items) => items.map(({ id, odds }) => [id, `×${number(odds)}`]);
  show(
    byId("breakdown"),
    list("Gain, in points", [gain("Repeated", breakdown.repeated_queries), gain("New", breakdown.new_queries)]),
    list("Share of the gain", parts.map(([name, share]) => [words(name), percent(share)])),
    list("Items that rose: odds of a click", moved(breakdown.risen)),
    list("Items that fell", moved(breakdown.fallen)),
  );
}

function showWeights({ weights, importance, dim }) {
  byId("weights").hidden = !weights;
  if (!weights) return;
  const shown = weights.features.length;
  const which = shown < dim ? ` These are the top ${shown} of ${count(dim)} features.` : "";
  text("matrix-note", `Each feature is measured in its typical difference, so units do not matter.${which}`);
  show(byId("matrix"), heatMap(weights));
  show(byId("features"), ranking(importance, weights));
}

export function showModel(page) {
  const { model } = (latest = page);
  text("sentence", model.verdict_sentence);
  showWins(model);
  showBreakdown(model.evidence);
  showLoss(page);
  showRegret(page);
  showWeights(model);
}

byId("span").addEventListener("change", () => showLoss(latest));
