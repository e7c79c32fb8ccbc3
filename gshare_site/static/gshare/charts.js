// Values under the pointer, a finger or the arrow keys, for any [data-readout] that is or comes to be on the page.

const MARGIN = 8;
const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

// These two live outside the charts, where a refresh cannot take them away.
const cursor = element("div", "chart-cursor");
const readout = element("div", "chart-readout");
readout.setAttribute("role", "status");
document.body.append(cursor, readout);
hide();

let column = Infinity;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const plotOf = (event) => event.target.closest?.("[data-readout]");

function hide() {
  cursor.hidden = readout.hidden = true;
}

// `choose` is given the number of columns, and answers with the one to show.
function show(plot, choose) {
  const { titles, lines } = JSON.parse(plot.dataset.readout);
  column = clamp(choose(titles.length), 0, titles.length - 1);
  const isBlank = lines.every(({ values }) => values[column] === null);
  const rows = lines.map(({ label, style, values }) =>
    element("div", "", element("span", `key ${style}`, label), element("strong", "", values[column] ?? "No data")),
  );
  readout.replaceChildren(element("div", "", titles[column]), ...(isBlank ? [] : rows));
  cursor.hidden = readout.hidden = false;
  place(plot.getBoundingClientRect(), (column + 0.5) / titles.length);
}

function place(box, fraction) {
  const x = box.left + fraction * box.width;
  Object.assign(cursor.style, { left: `${x}px`, top: `${box.top}px`, height: `${box.height}px` });
  const { clientWidth, clientHeight } = document.documentElement;
  const beside = fraction < 0.5 ? x + MARGIN : x - MARGIN - readout.offsetWidth;
  readout.style.left = `${clamp(beside, MARGIN, clientWidth - readout.offsetWidth - MARGIN)}px`;
  readout.style.top = `${clamp(box.top, MARGIN, clientHeight - readout.offsetHeight - MARGIN)}px`;
}

for (const type of ["pointermove", "pointerdown"]) {
  document.addEventListener(type, (event) => {
    const plot = plotOf(event);
    if (!plot) return hide();
    const box = plot.getBoundingClientRect();
    show(plot, (count) => Math.floor(((event.clientX - box.left) / box.width) * count));
  });
}

document.addEventListener("keydown", (event) => {
  const plot = plotOf(event);
  if (!plot || !(event.key in STEPS)) return hide();
  event.preventDefault();
  show(plot, (count) => Math.min(column, count) + STEPS[event.key]);
});

document.addEventListener("scroll", hide, { capture: true });
