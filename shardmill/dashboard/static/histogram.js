// Choosing bars of the Query page's histogram, by pointer or keyboard, and zooming to them.

import { changedUrl, go } from "./refresh.js";

/** The indexes of the bar at which the choice began, and of the bar that it has reached. */
let anchor, reached;
let isDragging = false;

const histogram = () => document.getElementById("histogram");
const bars = () => [...document.querySelectorAll("#histogram .bars rect")];
const chosen = () => bars().slice(Math.min(anchor, reached), Math.max(anchor, reached) + 1);

function barAt(x) {
  const index = bars().findLastIndex((bar) => bar.getBoundingClientRect().left <= x);
  return Math.max(0, index);
}

function choose(index, extend) {
  reached = Math.min(Math.max(index, 0), bars().length - 1);
  if (!extend || anchor === undefined) anchor = reached;
  const [all, frame] = [chosen(), histogram().getBoundingClientRect()];
  const [left, right] = [all[0].getBoundingClientRect().left - frame.left, all.at(-1).getBoundingClientRect().right - frame.left];
  const [band, label] = histogram().querySelectorAll(".chosen, output");
  const events = all.reduce((sum, bar) => sum + +bar.dataset.events, 0);
  const span = `${all[0].dataset.start} to ${all.at(-1).dataset.end}`;
  label.textContent = `${events.toLocaleString("en")} event${events === 1 ? "" : "s"}\n${span}`;
  band.hidden = label.hidden = false;
  Object.assign(band.style, { left: `${left - 1}px`, width: `${right - left + 2}px` });
  const middle = (left + right - label.offsetWidth) / 2;
  label.style.left = `${Math.max(0, Math.min(middle, frame.width - label.offsetWidth))}px`;
}

function clear() {
  anchor = reached = undefined;
  isDragging = false;
  for (const element of histogram()?.querySelectorAll(".chosen, output") ?? []) element.hidden = true;
}

function zoom() {
  const all = chosen();
  clear();
  if (all.length) go(changedUrl({ from: all[0].dataset.from, to: all.at(-1).dataset.to, range: null, start: null, live: null }));
}

/** The histogram comes and goes with the results, so its events are caught on their way through the document. */
function on(type, handle) {
  document.addEventListener(type, (event) => histogram()?.contains(event.target) && handle(event), true);
}

on("pointerdown", ({ button, clientX, pointerId }) => {
  if (button) return;
  histogram().setPointerCapture(pointerId);
  isDragging = true;
  choose(barAt(clientX), false);
});
on("pointermove", ({ clientX }) => choose(barAt(clientX), isDragging));
on("pointerup", () => isDragging && zoom());
on("pointerleave", ({ target }) => target === histogram() && !isDragging && clear());
on("pointercancel", clear);
on("focusout", clear);
on("keydown", (event) => {
  const last = bars().length - 1;
  const index = { ArrowLeft: (reached ?? last + 1) - 1, ArrowRight: (reached ?? -1) + 1, Home: 0, End: last }[event.key];
  if (event.altKey || event.metaKey) return;
  if (index !== undefined) choose(index, event.shiftKey);
  else if (event.key === "Enter" && reached !== undefined) zoom();
  else if (event.key === "Escape") clear();
  else return;
  event.preventDefault();
});
