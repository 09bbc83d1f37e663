// The API page: the OpenAPI document as tables, with a way to try each route.

import { byId, count, html, keepToken, request, token } from "./common.js";

const LONGEST_SHOWN = 20000;
const SUGGESTED = 200;

const spec = await (await fetch("openapi.json")).json();
const resolve = (schema) => (schema.$ref ? spec.components.schemas[schema.$ref.split("/").pop()] : schema);
const jsonOf = (part) => part.content["application/json"];
const withModel = (path) => `${path}?model=${encodeURIComponent(byId("chosen").value)}`;

function typeOf(schema) {
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.anyOf) {
    const kinds = schema.anyOf.map(typeOf);
    const id = kinds.includes("string") && kinds.includes("integer");
    if (kinds.includes("number[]") && kinds.includes("object")) return id ? "(point | id)" : "point";
    return id ? "id" : kinds.join(" | ");
  }
  if (schema.type === "array") return `${typeOf(schema.items)}[]`;
  return resolve(schema).type;
}

function fieldsOf(schema, prefix = "") {
  return Object.entries(resolve(schema).properties).flatMap(([name, field]) => [
    [prefix + name, typeOf(field), field.description ?? ""],
    ...(field.items?.$ref ? fieldsOf(field.items, `${prefix}${name}[].`) : []),
  ]);
}

function table(title, rows) {
  const row = ([name, type, text]) =>
    html("tr", {}, html("th", { scope: "row" }, name), html("td", { class: "muted" }, type), html("td", {}, text));
  return rows.length && html("table", { class: "fields" }, html("caption", {}, title), ...rows.map(row));
}

function trial(path, method, operation) {
  const example = operation.requestBody && jsonOf(operation.requestBody).example;
  const editor = example && html("textarea", { rows: 8, spellcheck: false, "aria-label": "Body" });
  const output = html("pre", { hidden: "" });
  const button = html("button", {}, "Send");
  button.addEventListener("click", async () => {
    await fitted; // the click may be what ended the typing of a token or a model
    let url = operation.parameters.length ? withModel(path.slice(1)) : path.slice(1);
    if (path === "/v1/metric" && fitting?.binary) url += "&format=npz";
    try {
      const answer = await request(url, { method, body: editor ? editor.value : undefined });
      const binary = answer.headers.get("content-type") !== "application/json";
      const text = binary ? `${count((await answer.blob()).size)} bytes of .npz` : await answer.text();
      const cut = text.length > LONGEST_SHOWN ? `, the first ${count(LONGEST_SHOWN)} of ${count(text.length)} characters` : "";
      output.textContent = `${answer.status} ${answer.statusText}${cut}\n${text.slice(0, LONGEST_SHOWN)}${cut && "…"}`;
    } catch (error) {
      output.textContent = `No answer: ${error.message}`;
    }
    output.hidden = false;
  });
  if (editor) examples.set(editor, example);
  return html("div", { class: "trial" }, editor, button, output);
}

/** Put points of the chosen model into the examples, so that they work as they stand. */
async function fitExamples() {
  fitting = null;
  try {
    const { models } = await (await request("v1/models")).json();
    const names = models.map(({ model }) => model);
    byId("names").replaceChildren(...names.slice(0, SUGGESTED).map((value) => html("option", { value })));
    byId("chosen").value ||= names.includes("default") ? "default" : (names[0] ?? "");
    fitting = await (await request(withModel("internal/example"))).json();
  } catch {
    // No token yet, or no such model: the document's own examples stand.
  }
  for (const [editor, example] of examples) {
    let made = 0;
    const fit = (_, value) => (fitting?.points && typeof value?.[0] === "number" ? fitting.points[made++] : value);
    // The default shows until the reader edits the text.
    const fields = Object.entries(JSON.parse(JSON.stringify(example, fit)));
    const laidOut = (value) =>
      typeof value[0] === "object"
        ? `[\n${value.map((item) => `    ${JSON.stringify(item)}`).join(",\n")}\n  ]`
        : JSON.stringify(value);
    editor.defaultValue = `{\n${fields.map(([name, value]) => `  "${name}": ${laidOut(value)}`).join(",\n")}\n}`;
  }
}

function section(path, method, operation) {
  const parameters = operation.parameters.map((p) => [p.name, typeOf(p.schema), p.description]);
  const body = operation.requestBody ? fieldsOf(jsonOf(operation.requestBody).schema) : [];
  return html(
    "section",
    { class: "card", id: operation.operationId },
    html("h2", {}, html("span", { class: "pill calm" }, method), " ", html("code", {}, path), ` ${operation.summary}`),
    html("p", { class: "muted" }, operation.description),
    table("Parameters", parameters) || "",
    table("Body", body) || "",
    table("Answer", fieldsOf(jsonOf(operation.responses[200]).schema)),
    trial(path, method, operation),
  );
}

const examples = new Map();
let fitting = null;
let fitted = Promise.resolve();
const fitAgain = () => (fitted = fitted.then(fitExamples));
const errors = {};
for (const [path, methods] of Object.entries(spec.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    byId("operations").append(section(path, method.toUpperCase(), operation));
    Object.assign(errors, operation.responses);
  }
}
delete errors[200];
byId("about").textContent = spec.info.description;
byId("errors").append(
  table("Answer", fieldsOf(spec.components.schemas.ErrorAnswer)),
  table("Statuses", Object.entries(errors).map(([status, { description }]) => [status, "", description])),
);
byId("chosen").value = new URLSearchParams(location.search).get("model") ?? "";
byId("token").value = token.value;
byId("token").addEventListener("change", (event) => {
  keepToken(event.target.value);
  fitAgain();
});
byId("chosen").addEventListener("change", fitAgain);
fitAgain();
