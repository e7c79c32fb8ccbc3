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
let follow = hide; // Shows the readout again once the page has moved.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const plotOf = (node) => node?.closest?.("[data-readout]");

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

function isInView(plot) {
  const { top, bottom } = plot.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function showAt(x, y) {
  const plot = plotOf(document.elementFromPoint(x, y));
  if (!plot) return hide();
  const box = plot.getBoundingClientRect();
  show(plot, (count) => Math.floor(((x - box.left) / box.width) * count));
  follow = () => showAt(x, y);
}

function step(plot, columns) {
  show(plot, (count) => Math.min(column, count) + columns);
  follow = () => (isInView(plot) ? step(plot, 0) : hide());
}

for (const type of ["pointermove", "pointerdown"]) {
  document.addEventListener(type, (event) => showAt(event.clientX, event.clientY));
}

document.addEventListener("keydown", (event) => {
  const plot = plotOf(event.target);
  if (!plot || !(event.key in STEPS)) return hide();
  event.preventDefault();
  step(plot, STEPS[event.key]);
});

// A scroll is reported a frame late, so hiding on it would undo a pointer or a key that has come since.
document.addEventListener("scroll", () => readout.hidden || follow(), { capture: true });
document.addEventListener("pointercancel", hide); // A finger has begun to scroll.
