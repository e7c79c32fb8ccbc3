"use strict";

// Django's autocomplete and split date widgets have no names for a screen reader.
function nameWidgets() {
  const name = (selector, suffix) => {
    for (const widget of document.querySelectorAll(`:is(${selector}):not([aria-label])`)) {
      const label = widget.closest(".flex-container, .form-row")?.querySelector("label, legend");
      if (label) widget.setAttribute("aria-label", label.textContent.trim().replace(/:$/, "") + suffix);
    }
  };
  name(".select2-selection, .select2-selection__rendered[role], .select2-search__field", "");
  name(".datetime .vDateField", ", date");
  name(".datetime .vTimeField", ", time");
  // It would name the box after its own value, which may be empty.
  for (const box of document.querySelectorAll(".select2-selection[aria-label]")) box.removeAttribute("aria-labelledby");
}

nameWidgets();
new MutationObserver(nameWidgets).observe(document.body, { childList: true, subtree: true });

// A button with data-opens shows that address in a row of its own, below the button's.
async function toggleRow(button) {
  const row = button.closest("tr");
  const isOpen = button.getAttribute("aria-expanded") === "true";
  button.setAttribute("aria-expanded", String(!isOpen));
  if (isOpen) return row.nextElementSibling.remove();
  const opened = document.createElement("tr");
  const cell = opened.insertCell();
  opened.className = "opened-row";
  cell.colSpan = row.cells.length;
  cell.textContent = "Loading…";
  row.after(opened);
  try {
    const response = await fetch(button.dataset.opens, { redirect: "error" }); // A redirect is to signing in.
    if (!response.ok) throw new Error(response.statusText);
    cell.innerHTML = await response.text();
  } catch {
    cell.textContent = "This could not be loaded. Reload the page.";
  }
}

for (const button of document.querySelectorAll("button[data-opens]")) {
  button.addEventListener("click", () => toggleRow(button));
}
