"use strict";

// Airflow's UI keeps the reader's theme and time zone in local storage, which this page shares.
const isFramed = parent !== window;

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
}

function timeFormat() {
  const options = { dateStyle: "short", timeStyle: "long" };
  try {
    // Swedish dates are ISO 8601's, as Airflow's own are.
    return new Intl.DateTimeFormat("sv", { ...options, timeZone: JSON.parse(localStorage.getItem("timezone")) ?? undefined });
  } catch {
    return new Intl.DateTimeFormat("sv", { ...options, timeZone: "UTC" });
  }
}

function applyTimeZone(root) {
  const format = timeFormat();
  for (const time of root.querySelectorAll("time")) {
    const text = format.format(new Date(time.dateTime));
    if ("relative" in time.dataset) time.title = text;
    else time.textContent = text;
  }
  for (const mark of root.querySelectorAll("[data-start]")) {
    mark.title = `${format.format(new Date(mark.dataset.start))}: ${mark.dataset.state}`;
  }
  for (const input of root.querySelectorAll("[name=zone]")) input.value = format.resolvedOptions().timeZone;
}

// Changes only what differs, so that focus, selection, typed text and open details stay as they are.
function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const freshIds = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...node.children]) {
    if (child.id && !freshIds.has(child.id)) child.remove();
  }
  let next = node.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const isLikeNext = next?.nodeName === wanted.nodeName && !next.id;
    const old = wanted.id ? [...node.children].find((child) => child.id === wanted.id) : isLikeNext && next;
    if (old) patch(old, wanted);
    if (old && old === next) next = next.nextSibling;
    else node.insertBefore(old || wanted, next);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

function keepingFocusInPlace(change) {
  const focused = document.activeElement;
  const { top } = focused.getBoundingClientRect();
  change();
  if (focused === document.body || !focused.isConnected) return;
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // Its row has moved.
  if (top >= 0 && top < innerHeight) scrollBy(0, focused.getBoundingClientRect().top - top);
}

async function refresh() {
  const offline = document.getElementById("offline");
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
    document.getElementById("logged-out").hidden = response.status !== 401;
    offline.hidden = response.status < 500;
    if (response.status === 401 || response.status >= 500) return;
    const text = await response.text();
    const body = text.slice(text.lastIndexOf("<main ")); // The head's nonce is not this document's.
    const fresh = new DOMParser().parseFromString(body, "text/html").querySelector("main");
    applyTimeZone(fresh);
    keepingFocusInPlace(() => patch(document.querySelector("main"), fresh));
  } catch {
    offline.hidden = false;
  }
}

async function keepFresh() {
  for (let seconds; (seconds = Number(document.querySelector("main").dataset.refreshSeconds)); ) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (!document.hidden) await refresh();
  }
}

function follow(event) {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if ("login" in link.dataset) {
    // Airflow's UI, loaded afresh, goes to the login page and comes back. In this frame it would be inside itself.
    event.preventDefault();
    if (isFramed) parent.location.reload();
    else location.assign(`${link.href}?next=${encodeURIComponent(location.href)}`);
  } else if (isFramed && "airflow" in link.dataset) {
    // The frame may not navigate the window around it, so links go through Airflow's own router.
    event.preventDefault();
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  }
}

applyTheme();
document.documentElement.toggleAttribute("data-framed", isFramed);
addEventListener("click", follow);
addEventListener("storage", () => {
  applyTheme();
  applyTimeZone(document);
});
addEventListener("DOMContentLoaded", () => {
  applyTimeZone(document);
  keepFresh();
});
