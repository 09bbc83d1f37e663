// The list of models. The service searches and sorts it; the choices are kept in the address.

import { byId, count, counted, html, number, show, update, words } from "./common.js";
import { hasProblem, points, sinceWhen, verdictOf } from "./verdicts.js";

const COLUMNS = { name: "Model", problem: "Problems", verdict: "Verdict", traffic: "Events/s", events: "Events", rejects: "Rejects" };
const TYPING_MS = 150;

const asked = new URLSearchParams(location.search);
let changed = () => {};
let page = 0;

export function onFleetChange(listener) {
  changed = listener;
}

function choose(choices) {
  for (const [name, value] of Object.entries({ page: 0, model: "", ...choices })) {
    if (value) asked.set(name, value);
    else asked.delete(name);
  }
  history.replaceState(null, "", `?${asked}`);
  showOrder();
  changed();
}

function showOrder() {
  const sort = Object.hasOwn(COLUMNS, asked.get("sort")) ? asked.get("sort") : "problem";
  const reversed = asked.has("reverse");
  byId("sort").value = sort;
  for (const head of byId("columns").children) {
    const rising = reversed !== (sort === "name");
    head.ariaSort = head.dataset.sort === sort ? (rising ? "ascending" : "descending") : null;
  }
}

export function fleetFigures({ fleet, keys, service }) {
  const listed = (counts) => Object.entries(counts).map(([name, each]) => `${count(each)}\u00a0${words(name)}`).join(" · ");
  const { better = 0, ...others } = fleet.verdicts;
  const pace = [fleet.rate >= 0.01 && `${number(fleet.rate)} a second`, service.lag !== null && `lag ${number(service.lag)}`];
  return [
    ["Models with a problem", `${count(fleet.troubled)} of ${count(keys)}`, listed(fleet.problems), fleet.troubled ? "bad" : hasProblem(service) ? "" : "good"],
    ["Better than their base", count(better), listed(others)],
    ["Events learned", count(fleet.events), pace.filter(Boolean).join(" · ")],
  ];
}

function row([entry, rate], now, service) {
  const { model, events, verdict, evidence, rejected } = entry;
  const exists = events !== undefined;
  const problem = (each) =>
    html(
      "div",
      { title: each.meaning },
      html("span", { class: "pill bad" }, words(each.name)),
      html("span", { class: "muted" }, ` ${each.feature === null ? "" : `${each.feature.slice(0, 60)}, `}${sinceWhen(each, now)}`),
    );
  const [label, tone] = exists ? verdictOf(entry, service) : ["No model", ""];
  const why = exists ? ["better", "worse"].includes(verdict) && `${points(evidence.gain)} against ${evidence.base === "unnamed" ? "its base" : evidence.base}` : words(Object.keys(entry.rejected_by_reason)[0]);
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, html("a", { class: "name", href: `?${new URLSearchParams({ model })}` }, model)),
    html("td", {}, ...entry.problem_details.map(problem)),
    html("td", { class: tone }, label, why && html("span", { class: "muted" }, ` ${why}`)),
    html("td", { "data-unit": "a second" }, rate >= 0.001 && number(rate)),
    html("td", { "data-unit": "learned" }, count(events ?? 0)),
    html("td", { "data-unit": "rejected" }, rejected > 0 && count(rejected)),
  );
}

const drawn = new Map();

/** The row that has the focus stays in the page while the others move around it. */
function place(nodes) {
  const [body, focused] = [byId("rows"), document.activeElement.closest("#rows tr")];
  const old = [...body.children];
  if (nodes.length === old.length && nodes.every((node, i) => node === old[i])) return;
  const at = nodes.indexOf(focused);
  if (at < 0) {
    body.replaceChildren(...nodes);
    if (focused) (nodes[old.indexOf(focused)] ?? nodes.at(-1))?.querySelector("a").focus();
    return;
  }
  old.forEach((node) => node === focused || node.remove());
  focused.before(...nodes.slice(0, at));
  focused.after(...nodes.slice(at + 1));
}

export function showFleet({ fleet, now, service }) {
  const { rows, first, matches } = fleet;
  page = fleet.page;
  const nodes = rows.map((each) => {
    const [fresh, old] = [row(each, now, service), drawn.get(each[0].model)];
    if (old) update(old, fresh);
    return old ?? fresh;
  });
  drawn.clear();
  rows.forEach(([{ model }], i) => drawn.set(model, nodes[i]));
  place(nodes);
  const range = rows.length < matches ? `${count(first + 1)} to ${count(first + rows.length)} of ` : "";
  show(byId("range"), matches ? range + counted(matches, "model") : "No model matches.");
  // A button that was really disabled would lose the focus.
  byId("previous").ariaDisabled = first === 0;
  byId("next").ariaDisabled = first + rows.length >= matches;
}

for (const [sort, title] of Object.entries(COLUMNS)) {
  const button = html("button", {}, title);
  const head = html("th", { scope: "col", "data-sort": sort }, button);
  button.addEventListener("click", () => choose({ sort, reverse: head.ariaSort && !asked.has("reverse") && "1" }));
  byId("columns").append(head);
  byId("sort").append(html("option", { value: sort }, title));
}
let typing = 0;
byId("search").value = asked.get("search") ?? "";
byId("search").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => choose({ search: target.value }), TYPING_MS);
});
byId("sort").addEventListener("change", ({ target }) => choose({ sort: target.value, reverse: "" }));
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => byId(id).ariaDisabled === "true" || choose({ page: page + step }));
}
showOrder();
