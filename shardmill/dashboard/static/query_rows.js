// The rows of events on the Query page. The URL lists the rows and fields that are open.

import { changedUrl } from "./refresh.js";

const rows = () => [...document.querySelectorAll("[data-position]")];
let shownPage = new URLSearchParams(location.search).get("start");

export function openIn(parameter, url = location) {
  return new URLSearchParams(url.search).getAll(parameter);
}

/** Opening something makes no entry in the history, so that Back undoes the last search. */
export function keepOpen(parameter, name, isOpen) {
  const others = openIn(parameter).filter((each) => each !== name);
  history.replaceState(null, "", changedUrl({ [parameter]: isOpen ? [...others, name] : others }));
}

export function isReading() {
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && document.getElementById("result")?.contains(selection.anchorNode);
  return isSelecting || Boolean(document.querySelector(".opener[aria-expanded=true]"));
}

function showOpenRows() {
  const open = openIn("open");
  for (const row of rows()) {
    const isOpen = open.includes(row.dataset.position);
    row.querySelector(".opener").ariaExpanded = isOpen;
    row.querySelector(".whole").hidden = !isOpen;
  }
}

document.addEventListener("click", ({ target }) => {
  const row = target.closest("tr.line")?.parentElement;
  if (!row || (!target.matches(".opener") && !getSelection().isCollapsed)) return;
  keepOpen("open", row.dataset.position, row.querySelector(".whole").hidden);
  showOpenRows();
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const row = event.target.closest("[data-position]");
  if (!step || !row) return;
  event.preventDefault();
  rows()[rows().indexOf(row) + step]?.querySelector(".opener").focus();
});

// A link was rendered before anything was opened. A row's position holds only among the matches of one search.
document.addEventListener("navigating", ({ detail: url }) => {
  const [now, next] = [new URLSearchParams(location.search), url.searchParams];
  const isSame = (...names) => names.every((name) => now.get(name) === next.get(name));
  const open = isSame("target", "query", "add", "start", "live") ? openIn("open") : [];
  url.search = changedUrl({ open, field: openIn("field") }, url).search;
});
document.addEventListener("refreshed", showOpenRows);
document.addEventListener("navigated", () => {
  const [page, result] = [new URLSearchParams(location.search).get("start"), document.getElementById("result")];
  if (page !== shownPage && result?.getBoundingClientRect().top < 0) result.scrollIntoView();
  shownPage = page;
});

showOpenRows();
