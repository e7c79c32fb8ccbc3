// "Tick all", and ticks that outlast a search, another page of the list and a confirmation that is cancelled.

for (const bar of document.querySelectorAll("[data-ticks]")) {
  const all = bar.querySelector("[type=checkbox]");
  const packed = bar.querySelector("[type=hidden]");
  const clear = bar.querySelector("button");
  const boxes = [...all.form.elements].filter((each) => each.type === "checkbox" && each.name === bar.dataset.ticks);
  const here = new Set(boxes.map((box) => box.value));
  const button = [...all.form.elements].find((each) => each.dataset.withTicks); // It says what the ticks add to it.
  const label = button?.textContent;
  const key = `ticks ${location.pathname} ${bar.dataset.ticks}`;

  // Once they have been acted on, they must not be there for the next action.
  const kept = JSON.parse(sessionStorage.getItem(key)) ?? {};
  const ids = new Set(kept.wereSent && document.querySelector(".notice.success") ? [] : kept.ids);
  const keep = (wereSent) => sessionStorage.setItem(key, JSON.stringify({ ids: [...ids], wereSent }));

  const show = () => {
    const unseen = [...ids].filter((id) => !here.has(id));
    const seen = ids.size - unseen.length;
    for (const box of boxes) box.checked = ids.has(box.value);
    all.checked = seen > 0 && seen === boxes.length;
    all.indeterminate = seen > 0 && !all.checked;
    packed.value = [...ids].join(" ");
    if (button) button.textContent = ids.size ? `${button.dataset.withTicks} ${ids.size}` : label;
    clear.disabled = !ids.size;
    bar.querySelector("[role=status]").textContent =
      `${ids.size || "None"} ticked${unseen.length ? `, ${unseen.length} of them not shown here` : ""}`;
    keep(false);
  };

  document.addEventListener("change", ({ target }) => {
    if (target !== all && !boxes.includes(target)) return;
    for (const box of target === all ? boxes : [target]) ids[target.checked ? "add" : "delete"](box.value);
    show();
  });
  clear.addEventListener("click", () => {
    ids.clear();
    show();
  });
  all.form.addEventListener("submit", () => keep(true));

  for (const box of boxes) {
    if (box.checked) ids.add(box.value); // Ticked before this script had loaded.
    box.removeAttribute("name"); // They all go in one field, since a form can have only so many.
  }
  if (!("partial" in bar.dataset)) for (const id of ids) if (!here.has(id)) ids.delete(id); // It has left the list.
  bar.hidden = false;
  show();
}
