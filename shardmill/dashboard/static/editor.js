// The rule editor. The draft is kept in session storage, so it lasts until the tab is closed.

import { call, showProblem } from "./actions.js";

const form = document.getElementById("editor");
const { script, input, limit, preview, revert, download, restore, discard } = form.elements;
const gutter = form.querySelector(".editor pre");
const output = document.getElementById("preview");
const oldDraftNotice = document.getElementById("old-draft");
// A draft is kept with the script that it was made from. If that has changed since, the draft is set aside.
const [draft, base, oldDraft] = ["draft", "base", "old-draft"].map((name) => `${name}:${form.dataset.url}`);

function edited() {
  gutter.textContent = script.value.split("\n").map((_, index) => index + 1).join("\n");
  if (script.value === script.defaultValue) sessionStorage.removeItem(draft);
  else sessionStorage.setItem(draft, script.value);
  revert.hidden = document.getElementById("draft").hidden = script.value === script.defaultValue;
}

function loadDraft() {
  const text = sessionStorage.getItem(draft) ?? script.defaultValue;
  if (sessionStorage.getItem(base) === script.defaultValue) script.value = text;
  else if (text !== script.defaultValue) sessionStorage.setItem(oldDraft, text);
  sessionStorage.setItem(base, script.defaultValue);
  oldDraftNotice.hidden = sessionStorage.getItem(oldDraft) === null;
}

function forgetOldDraft() {
  sessionStorage.removeItem(oldDraft);
  oldDraftNotice.hidden = true;
  script.focus();
}

function selectLine(number) {
  const lines = script.value.split("\n");
  if (!(number >= 1 && number <= lines.length)) return;
  const start = lines.slice(0, number - 1).reduce((length, line) => length + line.length + 1, 0);
  script.setSelectionRange(start, start + lines[number - 1].length);
  script.focus();
  script.scrollTo(0, (number - 4) * parseFloat(getComputedStyle(script).lineHeight));
}

async function runPreview() {
  preview.disabled = true;
  output.ariaBusy = "true";
  try {
    const records = input.value.trim() ? { input: input.value } : JSON.parse(form.dataset.chosen);
    const body = { script: script.value, ...records, limit: +limit.value };
    const response = await call("POST", form.dataset.url, body);
    const rendered = new DOMParser().parseFromString(await response.text(), "text/html");
    output.replaceChildren(...rendered.body.childNodes);
    showProblem("");
  } catch (error) {
    showProblem(error.message);
  } finally {
    preview.disabled = false;
    output.ariaBusy = "false";
  }
}

script.addEventListener("input", edited);
script.addEventListener("scroll", () => (gutter.scrollTop = script.scrollTop));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  runPreview();
});
revert.addEventListener("click", () => {
  script.value = script.defaultValue;
  edited();
});
restore.addEventListener("click", () => {
  script.value = sessionStorage.getItem(oldDraft);
  forgetOldDraft();
  edited();
  runPreview();
});
discard.addEventListener("click", forgetOldDraft);
download.addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([script.value], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: form.dataset.file }).click();
});
output.addEventListener("click", (event) => {
  if (!event.target.dataset.line) return;
  event.preventDefault();
  selectLine(+event.target.dataset.line);
});

loadDraft();
edited();
selectLine(+location.hash.slice(2));
// A link on another site must not make the server read the source.
const isFromHere = document.referrer.startsWith(`${location.origin}/`);
if (input.value || (isFromHere && !("unsampled" in form.dataset))) runPreview();
