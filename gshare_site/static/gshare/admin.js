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
