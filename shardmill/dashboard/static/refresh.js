// Fetches the page again and patches what differs, so that focus, selection and open sections stay as they are.
// The document gets the event "refreshed" after each patch, and "navigating" and "navigated" around a change of URL.

import { localiseTimes } from "./times.js";

let newest = 0;

/** Resolves to whether the page was patched. */
export async function refresh() {
  const turn = ++newest;
  const page = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(120_000) })
    .then(async (response) => ({ response, html: await response.text() }))
    .catch(() => null);
  if (turn !== newest) return false;
  const content = document.getElementById("content");
  content.removeAttribute("aria-busy");
  const fresh = page && new DOMParser().parseFromString(page.html, "text/html");
  const banner = fresh?.getElementById("banner");
  const wasFailing = Boolean(document.querySelector("#offline:not([hidden]), #banner .notice"));
  document.getElementById("offline").hidden = Boolean(banner);
  // A button's error about the same outage would repeat the notice, and then outlast it.
  if (wasFailing || !banner) document.getElementById("problem").hidden = true;
  if (!banner) {
    document.getElementById("banner").replaceChildren();
    return false;
  }
  if (page.response.redirected) history.replaceState(null, "", new URL(page.response.url).search);
  localiseTimes(fresh);
  patch(document.getElementById("banner"), banner);
  if (fresh.body.dataset.page === "problem") return false; // Keep showing the last figures below the error banner.
  if (document.body.dataset.page !== fresh.body.dataset.page) return location.reload();
  patch(document.querySelector(".top"), fresh.querySelector(".top"));
  patch(content, fresh.getElementById("content"));
  document.dispatchEvent(new Event("refreshed"));
  return true;
}

/** Returns a URL with some parameters changed. Null removes a parameter, and a list repeats it. */
export function changedUrl(changes, base = location) {
  const url = new URL(base);
  for (const [name, values] of Object.entries(changes)) {
    url.searchParams.delete(name);
    for (const value of [values ?? []].flat()) url.searchParams.append(name, value);
  }
  return url;
}

/** Shows this page under another URL, without loading it anew. */
export function go(url) {
  document.dispatchEvent(new CustomEvent("navigating", { detail: url }));
  const parameters = ({ search }) => [...new URLSearchParams(search)].map(String).sort().join("\n");
  if (parameters(url) !== parameters(location)) history.pushState(null, "", url);
  return showUrl();
}

async function showUrl() {
  document.getElementById("content").ariaBusy = "true";
  if (await refresh()) document.dispatchEvent(new Event("navigated"));
}

export function keepFresh() {
  const seconds = +document.body.dataset.refresh;
  const again = async () => {
    if (!document.hidden) await refresh();
    setTimeout(again, seconds * 1000);
  };
  if (seconds) {
    setTimeout(again, seconds * 1000);
    document.addEventListener("visibilitychange", () => document.hidden || refresh());
  }
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-in-place]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(new URL(link.href));
  });
  addEventListener("popstate", showUrl);
}

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches("[data-keep]") && fresh.matches("[data-keep]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

/** A child with an id is paired with the old child of that id, even if others have come or gone before it. */
function patchChildren(old, fresh) {
  const idOf = (node) => node.getAttribute?.("id");
  const olds = [...old.childNodes];
  const places = new Map(olds.map((node, index) => [idOf(node), index]));
  let next = 0;
  for (const node of [...fresh.childNodes]) {
    const place = idOf(node) ? places.get(idOf(node)) : olds[next] && !idOf(olds[next]) ? next : undefined;
    if (place >= next) {
      while (next < place) olds[next++].remove();
      patch(olds[next++], node);
    } else old.insertBefore(node, olds[next] ?? null);
  }
  olds.slice(next).forEach((node) => node.remove());
}
