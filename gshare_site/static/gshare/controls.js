// Conveniences. Every page works without them.

const DOUBLE_CLICK_MS = 1500;
const COPIED_MS = 2000;

// Confirmations open in a dialog instead of on a page of their own.

const dialog = document.getElementById("dialog");

dialog.addEventListener("htmx:afterSwap", () => dialog.showModal());
dialog.addEventListener("click", (event) => {
  if (event.target === dialog || event.target.closest("[data-close-dialog]")) {
    event.preventDefault();
    dialog.close();
  }
});

// htmx shows nothing when a request fails, so a link falls back to its page, which says what is wrong.

for (const failure of ["htmx:responseError", "htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(failure, (event) => {
    if (event.target.href) location.assign(event.target.href);
  });
}

// The server ignores a second submit, but the browser would drop the first answer, which may hold a token.

const submittedAt = new WeakMap();

document.addEventListener("submit", (event) => {
  if (event.timeStamp - submittedAt.get(event.target) < DOUBLE_CLICK_MS) event.preventDefault();
  else submittedAt.set(event.target, event.timeStamp);
});

// The account menu closes as a menu should.

for (const menu of document.querySelectorAll("details.menu")) {
  document.addEventListener("click", (event) => {
    if (!menu.contains(event.target)) menu.open = false;
  });
  menu.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  });
}

// Copy buttons. Plain HTTP has no clipboard, so there the text is left selected.

for (const button of document.querySelectorAll("[data-copy]")) {
  const source = document.getElementById(button.dataset.copy);
  const label = button.textContent;
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(source);
      button.textContent = "Selected: copy it now";
    }
    setTimeout(() => (button.textContent = label), COPIED_MS);
  });
}
