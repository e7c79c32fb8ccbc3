// Pages that update themselves. A [data-refresher] fetches its page again through htmx, and each
// [data-live] region is patched to match. Only what differs is touched, so focus and selection stay
// where they are and a screen reader announces only news.

const outOfTouch = document.getElementById("out-of-touch");

const isRefresh = (event) => event.detail.requestConfig.elt.matches("[data-refresher]");
const isSameThing = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

function patch(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    // A tick that came back with a refused form is the reader's, and a fresh page knows nothing of it.
    if (!wanted.hasAttribute(name) && name !== "checked") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, wanted);
}

function patchChildren(parent, wanted) {
  const unclaimed = [...parent.childNodes];
  const children = [...wanted.childNodes].map((wantedChild) => {
    const index = unclaimed.findIndex((child) => isSameThing(child, wantedChild));
    if (index < 0) return wantedChild;
    const [child] = unclaimed.splice(index, 1);
    patch(child, wantedChild);
    return child;
  });
  unclaimed.forEach((child) => child.remove());
  // Elements stay put and text moves around them, because moving an element announces it again.
  let next = null;
  for (const child of children.reverse()) {
    const isPlaced = child.parentNode === parent && (!next || comesBefore(child, next));
    if (!isPlaced || (child.nodeType !== Node.ELEMENT_NODE && child.nextSibling !== next)) {
      parent.insertBefore(child, next);
    }
    next = child;
  }
}

const comesBefore = (a, b) => a.compareDocumentPosition(b) & Node.DOCUMENT_POSITION_FOLLOWING;

function refreshFrom(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const focused = document.activeElement;
  for (const region of document.querySelectorAll("[data-live]")) {
    const wanted = page.getElementById(region.id);
    if (wanted) {
      patch(region, wanted);
      htmx.process(region);
    }
  }
  if (page.title && document.title !== page.title) document.title = page.title;
  // A row that changes places loses focus on the way.
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

document.addEventListener("htmx:beforeRequest", (event) => {
  if (isRefresh(event) && document.hidden) event.preventDefault();
});

document.addEventListener("htmx:beforeSwap", (event) => {
  if (isRefresh(event) && event.detail.shouldSwap) {
    event.detail.shouldSwap = false;
    outOfTouch.hidden = true;
    refreshFrom(event.detail.serverResponse);
  }
});

for (const failure of ["htmx:responseError", "htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(failure, (event) => {
    if (isRefresh(event)) outOfTouch.hidden = false;
  });
}

// A [data-quote] is the server's answer to its form. It is marked as out of date from the moment that the form changes.
// After Back or a reload, a browser puts the person's answers back into a fresh page, and says nothing of it.

function differsFromPage(control) {
  if (control.options) {
    const shown = [...control.options].findLast((option) => option.defaultSelected) ?? control.options[0];
    return control.selectedOptions[0] !== shown;
  }
  if (["checkbox", "radio"].includes(control.type)) return control.checked !== control.defaultChecked;
  return control.matches("input, textarea") && control.value !== control.defaultValue;
}

for (const quote of document.querySelectorAll("form [data-quote]")) {
  const form = quote.closest("form");
  const isChanged = () => [...form.elements].some(differsFromPage);
  form.addEventListener("input", () => {
    if (quote.matches("[data-live]")) quote.ariaBusy = "true";
    else quote.hidden = isChanged();
  });
  const catchUp = () => isChanged() && form.dispatchEvent(new Event("input"));
  addEventListener("pageshow", () => setTimeout(catchUp));
  document.addEventListener("visibilitychange", catchUp);
}

// Nor may an answer that was put back stay folded away.

addEventListener("pageshow", () =>
  setTimeout(() => {
    for (const part of document.querySelectorAll("form details")) {
      part.open ||= [...part.querySelectorAll("input, select, textarea")].some(differsFromPage);
    }
  }),
);
