// The status page: ask once a second, and show the answer.

import { ago, byId, clock, count, counted, html, keepToken, request, show, token, words } from "./common.js";
import { sinceWhen } from "./verdicts.js";
import { fleetFigures, onFleetChange, showFleet } from "./fleet.js";
import { modelFigures, showModel } from "./model.js";

const STATES = {
  ready: ["Ready", "good"],
  standby: ["Standby", "calm"],
  saved: ["Saved state", "calm"],
  busy: ["Busy", "warn"],
  not_ready: ["Not ready", "warn"],
  broker_away: ["Broker away", "bad"],
  stalled: ["Stalled", "bad"],
  unreachable: ["No answer", "bad"],
};
const REFIT_TONES = { adopted: "good", failed: "bad" };
const PARAMETERS = ["model", "search", "sort", "reverse", "page"];
const PATIENCE_MS = 3000;

const wanted = new URLSearchParams(location.search).get("model");
let timer = 0;
let turn = 0;

function showHealth({ state, detail }, notices = []) {
  const [label, tone] = STATES[state];
  byId("health").className = `pill ${tone}`;
  show(byId("health"), label);
  document.title = `${label} · oml`;
  const all = [...(detail ? [[tone, detail]] : []), ...notices];
  show(byId("notices"), all.map(([kind, text]) => html("p", { class: `notice ${kind}` }, text)));
}

function noticesOf({ model, key, keys, complete, service, health }) {
  const notices = [];
  if (key) notices.push(["warn", "This key has had nothing but rejects, and so has no model."]);
  else if (!keys) notices.push(["calm", "No event has been learned yet. The first makes a model."]);
  else if (wanted !== null && model?.model !== wanted) notices.push(["warn", `There is no model “${wanted}”.`]);
  if (model?.source === "snapshot" && health.state !== "saved") {
    notices.push(["calm", "This instance is not learning this model. You see its newest snapshot."]);
  }
  if (model?.d_is_reversed) notices.push(["warn", "d falls as points move apart. If it is a similarity, send it as “score”."]);
  if (model?.kernel) notices.push(["calm", "The kernel does better than the linear metric, and is served."]);
  if (model?.unused) notices.push(["warn", `${counted(model.unused, "event")} could not be used, since this model learns ${model.objective}.`]);
  if (service.offline_partitions) notices.push(["warn", `No leader answers for ${counted(service.offline_partitions, "partition")}.`]);
  if (!complete) notices.push(["warn", "Some snapshots cannot be read. The log says why."]);
  if (service.failed_snapshots) {
    notices.push(["warn", `Failed snapshots since the start: ${count(service.failed_snapshots)}.`]);
  }
  return notices;
}

/** Each alert's entry is named after its problem. */
function showProblems({ model, key, service, now }) {
  const notice = (alert, name, said) =>
    html("p", { class: "notice bad" }, html("b", {}, words(name)), said, html("a", { href: `alerts#${alert}${name.replaceAll("_", "")}` }, "What to do"));
  show(
    byId("problems"),
    Object.entries(service.problems).map(([name, meaning]) => notice("oml", name, `: ${meaning} `)),
    ((model ?? key)?.problem_details ?? []).map((each) => notice("omlmodel", each.name, ` ${sinceWhen(each, now)}: ${each.meaning}. `)),
  );
}

/** A key's own rejects where there are several, and otherwise all, the commonest first. */
function rejectsOf({ model, key, keys, service }) {
  const own = key ?? (keys > 1 && model);
  return Object.entries(own ? own.rejected_by_reason : service.rejected).sort((a, b) => b[1] - a[1]);
}

function searchFigures({ vectors, join, problems }) {
  const notes = (...pairs) => pairs.filter(([each]) => each).map(([each, what]) => `${count(each)}\u00a0${what}`).join(" · ");
  const tone = (name) => (name in problems ? "bad" : "");
  const figures = [];
  if (vectors) figures.push(["Items", count(vectors.items), notes([vectors.zero, "all zero"], [vectors.unknown, "unknown in events"]), tone("stale_vectors")]);
  if (join) {
    const rest = notes([join.unmatched, "unmatched"], [join.waiting, "pages wait"], [join.closed_early, "closed early"]);
    figures.push(["Clicks matched", count(join.matched), rest, tone("unmatched_clicks")]);
  }
  return figures;
}

function figuresOf(page) {
  const { model, key, fleet, service, now } = page;
  const rejected = rejectsOf(page);
  const total = rejected.reduce((sum, [, each]) => sum + each, 0);
  const savedAt = model?.saved_at ?? service.saved_at ?? fleet?.rows[0]?.[0].saved_at;
  const own = savedAt === service.saved_at;
  const unsaved = own ? `${counted(service.unsaved_events, "event")} since` : new Date(savedAt * 1000).toLocaleDateString();
  return [
    ...(model ? modelFigures(page) : fleet ? fleetFigures(page) : []),
    ["Last snapshot", savedAt ? ago(now - savedAt) : "–", savedAt ? unsaved : "none yet"],
    ["Rejected", count(total), total ? `mostly ${words(rejected[0][0])}` : "", (model ?? key)?.problems.includes("rejecting") ? "bad" : ""],
    ...searchFigures(service),
  ];
}

const figure = ([title, value, note, tone = ""]) =>
  html("div", { class: "card" }, html("dt", {}, title), html("dd", { class: tone }, value), html("dd", { class: "muted" }, note));

const note = (time, tone, reason, ...body) =>
  html(
    "li",
    {},
    html("time", { title: new Date(time * 1000).toString() }, clock(time)),
    html("span", { class: `pill ${tone}` }, words(reason)),
    html("div", {}, ...body),
  );

function showNotes(page) {
  const { refits, rejects, keys, health } = page;
  const none = health.state === "saved" ? "None lately." : "None lately on this instance.";
  const or = (items) => (items.length ? items : html("li", { class: "empty" }, none));
  const named = (name) => keys > 1 && name && html("b", {}, `${name} `);
  const refit = ({ time, reason, model, detail }) => note(time, REFIT_TONES[reason] ?? "", reason, named(model), detail);
  const reject = ({ time, reason, key, where, detail, value }) =>
    note(time, "warn", reason, named(key), `${where}: ${detail}`, html("code", {}, value));
  const tally = (all) => all.filter(([, each]) => each).map(([reason, each]) => `${count(each)} ${words(reason)}`).join(" · ");
  show(byId("outcomes"), tally(Object.entries(page.model?.refits ?? {})));
  show(byId("reasons"), tally(rejectsOf(page)));
  byId("refits").hidden = health.state === "saved" && Boolean(byId("outcomes").textContent); // only counts are saved
  show(byId("refits"), or(refits.map(refit)));
  show(byId("rejects"), or(rejects.map(reject)));
}

function showPage(page) {
  const { model, key, fleet, keys } = page;
  showHealth(page.health, noticesOf(page));
  showProblems(page);
  byId("model").hidden = !model;
  if (!model) byId("weights").hidden = true;
  byId("title").hidden = !key && (!model || (keys === 1 && model.model === "default"));
  show(byId("name"), (model ?? key)?.model);
  byId("title").firstChild.hidden = keys === 1 && !key;
  byId("fleet").hidden = !fleet;
  byId("api").search = model ? new URLSearchParams({ model: model.model }) : "";
  show(byId("figures"), figuresOf(page).map(figure));
  if (model) showModel(page);
  if (fleet) showFleet(page);
  showNotes(page);
}

function showSilence(why) {
  byId("board").classList.add("stale");
  showHealth({ state: "unreachable", detail: `No answer from the service (${why}). Trying again.` });
}

/** Health needs no token. */
async function askForToken() {
  byId("board").hidden = true;
  byId("login").hidden = false;
  byId("refused").hidden = !token.value;
  const answer = await fetch("readyz");
  const text = (await answer.text()).trim();
  const state = answer.ok ? (text === "standby" ? text : "ready") : "not_ready";
  showHealth({ state, detail: answer.ok ? null : text });
}

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  const overdue = setTimeout(() => mine === turn && showSilence("it is frozen, or very busy"), PATIENCE_MS);
  try {
    const asked = [...new URLSearchParams(location.search)].filter(([name]) => PARAMETERS.includes(name));
    const answer = await request(`internal/status?${new URLSearchParams(new Map(asked))}`);
    const page = await answer.json();
    if (mine !== turn) return;
    if (answer.status === 401) await askForToken();
    else if (answer.ok) {
      byId("login").hidden = true;
      byId("board").hidden = false;
      byId("board").classList.remove("stale");
      showPage(page);
    } else if (answer.status !== 429) throw new Error(page.error);
  } catch (error) {
    if (mine === turn) showSilence(error.message);
  } finally {
    clearTimeout(overdue);
  }
  if (mine === turn && !document.hidden) timer = setTimeout(refresh, 1000);
}

onFleetChange(refresh);
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
