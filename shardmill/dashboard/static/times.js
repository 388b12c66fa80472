// The server writes times in UTC, and the browser shows them in its own zone.

/** As "2026-03-01 12:00:00". */
export function localTime(seconds) {
  const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
  return new Date((seconds - offset) * 1000).toISOString().slice(0, 19).replace("T", " ");
}

/** The value of a datetime-local input, as "2026-03-01T11:00:00Z". */
export function universalTime(value) {
  return new Date(value).toISOString().replace(".000", "");
}

export function localiseTimes(root) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  root.getElementById("zone")?.replaceChildren(timeZone);
  // The server writes the times of the Query page, in the zone that its URL names.
  for (const link of root.querySelectorAll("a[data-zoned]")) {
    const url = new URL(link.getAttribute("href"), location.origin);
    url.searchParams.set("zone", timeZone);
    link.setAttribute("href", url.pathname + url.search);
  }
  for (const element of root.querySelectorAll("time[datetime]")) {
    element.textContent = localTime(Date.parse(element.dateTime) / 1000).slice(0, element.textContent.length);
  }
}
