// Buttons and forms that change something. Each names its call in `data-call`, as in "POST /api/v1/jobs/shop/pause".

import { refresh } from "./refresh.js";
import { universalTime } from "./times.js";

/** Resolves to the response, or rejects with the cause that the server gives. */
export async function call(method, url, body = {}) {
  const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  // A relative URL would inherit any user:password in the page's URL, and fetch refuses those.
  const response = await fetch(new URL(url, location.origin), options).catch(() => {
    throw new Error("The dashboard does not answer.");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(answer.error);
}

export function showProblem(message, near) {
  const notice = near?.querySelector("[data-problem]") ?? document.getElementById("problem");
  notice.hidden = !message;
  notice.querySelector("span").textContent = message;
  if (message) notice.scrollIntoView({ block: "nearest" });
}

/** The API names a setting by its key, as in "notify.0: …" or "needs 'above'". A form shows the input's label instead. */
function withLabels(message, form) {
  const labelOf = (key) => {
    const input = form.elements?.namedItem(key);
    return input?.dataset.label ?? input?.labels?.[0]?.firstChild.textContent.split(" (")[0].trim();
  };
  const [, key, index, cause] = message.match(/^(\w+)(?:\.(\d+))?: (.*)/s) ?? [];
  if (labelOf(key)) return `${labelOf(key)}${index ? ` ${Number(index) + 1}` : ""}: ${cause}`;
  return message.replace(/'(\w+)'/g, (quoted, name) => (labelOf(name) ? `“${labelOf(name)}”` : quoted));
}

async function perform(element, button, body) {
  const { call: request, confirm: question, then: next } = element.dataset;
  if (question && !confirm(question)) return;
  button.disabled = true;
  try {
    await call(...request.split(" "), body);
    showProblem("", element);
    if (next) location.assign(next);
    else await refresh();
  } catch (error) {
    showProblem(withLabels(error.message, element), element);
  } finally {
    button.disabled = false;
  }
}

function valueOf(input) {
  if (input.type === "checkbox") return input.checked;
  if (input.type === "number") return input.valueAsNumber;
  if (input.type === "datetime-local") return universalTime(input.value);
  if (input.dataset.as === "names") return input.value.split(",").map((name) => name.trim()).filter(Boolean);
  if (input.dataset.as === "words") return input.value.trim().split(/\s+/);
  if (input.dataset.as === "json") return JSON.parse(input.value);
  return input.value;
}

function bodyOf(form) {
  const filled = [...form.querySelectorAll("[name]")].filter((input) => input.value.trim());
  return Object.fromEntries(filled.map((input) => [input.name, valueOf(input)]));
}

document.addEventListener("click", ({ target, detail: clicks }) => {
  const button = target.closest("button[data-call]");
  // By the second click of a double click, the button may have become its opposite, as Pause becomes Resume.
  if (button && clicks < 2) perform(button, button, JSON.parse(button.dataset.body ?? "{}"));
});

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.call) return;
  event.preventDefault();
  perform(event.target, event.submitter, bodyOf(event.target));
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.querySelector("button.primary")?.click();
});
