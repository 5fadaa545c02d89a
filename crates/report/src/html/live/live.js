"use strict";
// Fetches the page again and again, and edits this one to match. What has not changed is not touched, so scrolling,
// focus and selected text survive.

const REFRESH_MS = 2000;
const TYPING_MS = 200;
const PATIENCE_MS = 8000;

// Returns the sibling that followed it.
function discard(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // The form is the reader's.
  if (old.id === "selection" || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const wanted = new Set(Array.from(fresh.children, (child) => child.id));
  const byId = new Map();
  for (const child of Array.from(old.children).filter((child) => child.id)) {
    if (wanted.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of Array.from(fresh.childNodes)) {
    // Moving an element resets its scrolling, so it is what stands in its way that goes.
    while (byId.has(child.id) && next && !next.id) next = discard(next);
    const isAlike = next && !next.id && next.nodeName === child.nodeName;
    const match = child.id ? byId.get(child.id) : isAlike && next;
    byId.delete(child.id);
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match || child, next);
    if (match) patch(match, child);
  }
  while (next) next = discard(next);
}

// Returns what scrolls a list back to the rows in view. It follows most of them, as any one may move far.
function bookmark(list) {
  const top = (row) => row.getBoundingClientRect().top - list.getBoundingClientRect().top;
  const rows = list.scrollTop > 0 ? Array.from(list.querySelectorAll("tbody tr"), (row) => [row, top(row)]) : [];
  const inView = rows.filter(([, at]) => at >= 0 && at < list.clientHeight);
  return () => {
    const shifts = inView.filter(([row]) => row.isConnected).map(([row, at]) => top(row) - at);
    list.scrollTop += shifts.sort((a, b) => a - b)[shifts.length >> 1] ?? 0;
  };
}

function show(page, keepPlace) {
  const lists = Array.from(document.querySelectorAll(".scroll"));
  const restores = lists.map(keepPlace ? bookmark : (list) => () => list.scrollTo(0, 0));
  patch(document.querySelector("main"), page.querySelector("main"));
  restores.forEach((restore) => restore());
  document.title = page.title;
}

function reportLoss(cause) {
  const notice = document.getElementById("contact");
  const text = `Lost contact with Tenon: ${cause}. This is how things were at ${document.getElementById("updated").textContent}. Still trying.`;
  if (notice.textContent !== text) notice.textContent = text;
  notice.hidden = false;
  document.title = "Lost contact · Tenon";
}

let timer;
let latest = 0;
let shown = location.search;

async function refresh() {
  const [turn, search] = [++latest, location.search];
  let cause = "it does not answer; check kubectl port-forward";
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const text = await reply.text();
    if (turn !== latest) return;
    const page = new DOMParser().parseFromString(text, "text/html");
    cause = reply.ok ? "something else answers on its port" : text.trim().slice(0, 120);
    if (!page.getElementById("updated")) throw new Error(cause);
    show(page, search === shown);
    shown = search;
    document.getElementById("contact").hidden = true;
  } catch {
    if (turn !== latest) return;
    reportLoss(cause);
  }
  refreshIn(REFRESH_MS);
}

// A tab that nobody sees asks for nothing.
function refreshIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || refresh(), delay);
}

document.addEventListener("visibilitychange", () => refreshIn(0));
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("input", (event) => {
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(event.target.form))}`);
  refreshIn(TYPING_MS);
});
refreshIn(REFRESH_MS);
