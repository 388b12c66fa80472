// The form of the Query page.

import { changedUrl, go } from "./refresh.js";

const form = document.getElementById("query");
const { query, target, range, from, to, zone } = form.elements;
let isEdited = false;

function showRange() {
  for (const label of form.querySelectorAll("[data-custom]")) {
    label.hidden = label.control.disabled = range.value !== "";
  }
}

/** An end that was not edited keeps its instant when the zone changes. */
function endOf(input) {
  if (input.disabled || !input.value) return null;
  return Date.parse(input.value) === Date.parse(input.defaultValue) ? input.dataset.exact : input.value;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const scope = { target: target.value, query: query.value, zone: zone.value.trim() || null };
  const span = { range: range.value || null, from: endOf(from), to: endOf(to) };
  const columns = target.value === form.dataset.target ? {} : { column: null };
  go(changedUrl({ ...scope, ...span, ...columns, start: null, add: null }));
});
form.addEventListener("input", () => (isEdited = true));
target.addEventListener("change", () => form.requestSubmit());
range.addEventListener("change", () => {
  const bars = [...document.querySelectorAll(".bars rect")];
  if (!range.value && !from.value && !to.value && bars.length) {
    from.value = bars[0].dataset.start.slice(0, 19);
    to.value = bars.at(-1).dataset.end.slice(0, 19);
  }
  showRange();
  if (range.value) form.requestSubmit();
});
query.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  query.focus();
});

// The form follows the URL, unless someone has typed into it while the page was loading.
document.addEventListener("navigating", () => (isEdited = false));
addEventListener("popstate", () => (isEdited = false));
document.addEventListener("navigated", () => {
  if (!isEdited) form.reset();
  showRange();
});
document.addEventListener("refreshed", showRange);

zone.list.append(...["UTC", ...Intl.supportedValuesOf("timeZone")].map((name) => new Option(name)));
showRange();
