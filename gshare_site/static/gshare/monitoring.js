// The monitoring page comes without measurements. Each [data-source] part is then fetched, and again every minute.

// Browsers keep six connections to a host, and a slow Prometheus must not hold them all.
const AT_ONCE = 3;
const REFRESH_MS = 60_000;
const PATIENCE_MS = 40_000;
const NO_ANSWER = "gShare did not answer, or you are no longer signed in. Reload the page.";

function showProblem(part, text) {
  const note = Object.assign(document.createElement("p"), { className: "stand-in problem", textContent: text });
  const old = part.querySelector(".stand-in, .chart");
  if (old) old.replaceWith(note);
  else part.querySelector("h2, h3").after(note);
}

// Answers with the part as it then is.
async function load(part) {
  try {
    const response = await fetch(part.dataset.source, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const wanted = page.getElementById(part.id);
    if (wanted) {
      part.replaceWith(wanted);
      return wanted;
    }
  } catch {
    // It is told below, like any other failure.
  }
  showProblem(part, NO_ANSWER);
  return part;
}

async function loadAll(parts) {
  let hasAnyWorked = false;
  async function work() {
    while (parts.length) {
      const part = await load(parts.shift());
      if (!part.matches(".panel")) continue;
      const problem = part.querySelector(".problem");
      hasAnyWorked ||= !problem;
      // A Prometheus that has answered nothing is not waited for again by each of the other panels.
      if (!hasAnyWorked) parts.splice(0).forEach((other) => showProblem(other, problem.textContent));
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}

async function refresh() {
  // Replacing a part would take the focus from whoever is reading it by keyboard.
  if (!document.hidden) await loadAll([...document.querySelectorAll("[data-source]:not(:has(:focus-visible))")]);
  setTimeout(refresh, REFRESH_MS);
}

const filters = document.getElementById("filters");
filters?.addEventListener("change", () => filters.requestSubmit());

const pending = [...document.querySelectorAll("[data-pending]")];
for (const part of pending) part.querySelector(".stand-in").textContent = "Loading…";
await loadAll(pending);
setTimeout(refresh, REFRESH_MS);
