// The heat map of A, and the ranking of the features.

import { html, number } from "./common.js";

const NUMBERED_UP_TO = 8;
const RANKED = 10;

function cell({ features, scaled, raw }, i, j) {
  const value = scaled[i][j];
  const title = `${features[i]} × ${features[j]}\n${number(value)} scaled; ${number(raw[i][j])} in A`;
  const text = value.toFixed(2).replace("-0.00", "0.00").replace("-", "−");
  const classes = [value < 0 ? "negative" : "positive", Math.abs(value) > 0.7 ? "strong" : ""];
  const node = html("td", { class: classes.join(" "), title }, html("span", {}, text));
  node.style.setProperty("--strength", `${Math.round(100 * Math.min(1, Math.abs(value)))}%`);
  return node;
}

export function heatMap(weights) {
  const { features } = weights;
  const head = (name, scope) => html("th", { scope, title: name }, html("span", {}, name));
  const rows = features.map((name, i) =>
    html("tr", {}, head(name, "row"), ...features.map((_, j) => cell(weights, i, j))),
  );
  const columns = html("tr", {}, html("td"), ...features.map((name) => head(name, "col")));
  const table = html(
    "table",
    { class: features.length > NUMBERED_UP_TO ? "heat dense" : "heat" },
    html("thead", {}, columns),
    html("tbody", {}, ...rows),
  );
  const scale = html("div", { class: "scale" }, "−1: the two offset", html("i"), "+1: they add up");
  return [table, scale];
}

export function ranking(columns, { features, spread }) {
  return columns.slice(0, RANKED).map(([name, share]) => {
    const bar = html("i");
    bar.style.width = `${(100 * share) / (columns[0][1] || 1)}%`;
    const typical = spread[features.indexOf(name)]; // a column of categories has none
    return html(
      "li",
      {},
      html("span", { class: "name" }, name),
      html("span", { class: "muted", title: "A typical difference" }, typical !== undefined && `±${number(typical)}`),
      html("b", {}, `${(100 * share).toFixed(1)}%`),
      html("span", { class: "bar" }, bar),
    );
  });
}
