// The Query page. Its state is its URL: each control changes that, and the server renders the page for it.

import { call } from "./actions.js";
import "./histogram.js";
import "./query_form.js";
import { isReading, keepOpen, openIn } from "./query_rows.js";
import { changedUrl, go, refresh } from "./refresh.js";

const TAIL_MILLISECONDS = 2000;
const SCOPE = ["target", "query", "range", "from", "to", "zone"];
const form = document.getElementById("query");
const fields = () => [...document.querySelectorAll("[data-field]")];
const nameOf = (field) => JSON.parse(field.dataset.field);
let tail;

async function loadTopValues(field) {
  const values = field.querySelector(".values");
  const scope = [...new URLSearchParams(location.search)].filter(([name]) => SCOPE.includes(name));
  const body = { ...Object.fromEntries(scope), target: form.dataset.target };
  const request = (values.dataset.request = JSON.stringify(body));
  values.ariaBusy = "true";
  if (!values.firstChild) values.textContent = "Counting…";
  const nodes = await call("POST", `${form.dataset.values}?${new URLSearchParams({ field: nameOf(field) })}`, body)
    .then(async (response) => new DOMParser().parseFromString(await response.text(), "text/html").body.childNodes)
    .catch((error) => [error.message]);
  if (request !== values.dataset.request) return;
  const hadFocus = values.contains(document.activeElement);
  values.replaceChildren(...nodes);
  values.ariaBusy = "false";
  if (hadFocus) field.firstElementChild.focus();
}

function showOpenFields() {
  for (const field of fields()) {
    field.open = openIn("field").includes(nameOf(field));
    if (field.open) loadTopValues(field);
  }
}

function filterFields() {
  const part = document.getElementById("field-filter")?.value.toLowerCase();
  for (const field of fields()) field.hidden = !nameOf(field).toLowerCase().includes(part);
}

/** Asks for the newest events again and again. Rows would move under someone who is reading, so it waits for them. */
function continueTail() {
  clearTimeout(tail);
  if (!document.querySelector("[data-live]")) return;
  tail = setTimeout(async () => {
    const badge = document.getElementById("tailing");
    if (badge) badge.textContent = isReading() ? "waits while you read" : "live";
    if (!document.hidden && !isReading() && !document.querySelector("#content[aria-busy]") && (await refresh())) {
      await Promise.all(fields().filter((field) => field.open && !field.matches(":hover, :has(.values :focus)")).map(loadTopValues));
    }
    continueTail();
  }, TAIL_MILLISECONDS);
}

function download(csv) {
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `${form.dataset.target}.csv` }).click();
}

document.addEventListener("click", (event) => {
  const { target } = event;
  const { term, csv } = target.closest("[data-term], [data-csv]")?.dataset ?? {};
  // By the second click of a double click, another value may lie under the pointer.
  if (term && event.detail < 2) go(changedUrl({ add: term }));
  if (csv) download(JSON.parse(csv));
  if (target.matches(".skip")) {
    event.preventDefault();
    document.getElementById("result").focus();
  }
  const field = target.closest("[data-field] > summary")?.parentElement;
  if (field) keepOpen("field", nameOf(field), !field.open);
  if (field && !field.open) loadTopValues(field);
});
document.addEventListener("input", ({ target }) => target.id === "field-filter" && filterFields());
document.addEventListener("refreshed", filterFields);
document.addEventListener("navigated", () => {
  showOpenFields();
  continueTail();
  // The control that was used may be gone, and the keyboard would then start again at the top of the page.
  if (document.activeElement === document.body) document.getElementById("result")?.focus({ preventScroll: true });
});

showOpenFields();
continueTail();
