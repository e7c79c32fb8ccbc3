// The file browser's card for uploads: choosing and dropping files, and saying how it goes.

import { Destination } from "./uploading.js";

const AT_ONCE = 3;
const MOST_NAMED = 10;
const ENDS_ALL = ["no_room", "read_only", "bad_ticket"];

const form = document.getElementById("upload");
const [choices, progress, status, stop, problems] = ["[data-choices]", "progress", "[role=status]", "button", "ul"].map(
  (selector) => form.querySelector(selector),
);
let underWay = null;

const counted = (count) => `${count.toLocaleString("en")} file${count === 1 ? "" : "s"}`;

function say(text) {
  if (status.textContent !== text) status.textContent = text;
}

function complain(text) {
  problems.hidden = false;
  if (problems.children.length < MOST_NAMED) problems.append(Object.assign(document.createElement("li"), { textContent: text }));
}

function mayReplace(items, present) {
  const names = [...new Set(items.map((item) => item.path.split("/")[0]))].filter((name) => present.has(name));
  const more = names.length > MOST_NAMED ? `\nand ${names.length - MOST_NAMED} more` : "";
  const question = `This folder already has:\n\n${names.slice(0, MOST_NAMED).join("\n")}${more}\n\nReplace the files that have the same names?`;
  return !names.length || confirm(question);
}

// Each item is a `path`, with a `file` unless it is an empty folder.
async function sendAll(items, destination, signal) {
  const files = items.filter((item) => item.file);
  const waiting = items.toReversed();
  let done = 0;
  progress.max = files.reduce((sum, item) => sum + item.file.size, 0) || 1;
  progress.value = 0;

  async function work() {
    for (let item; !signal.aborted && (item = waiting.pop()); ) {
      let sent = 0;
      const onProgress = (bytes) => {
        progress.value += bytes - sent;
        sent = bytes;
        say(`Uploading ${counted(files.length)}. Keep this page open.`);
      };
      try {
        await (item.file ? destination.send(item.path, item.file, onProgress) : destination.makeFolder(item.path));
        done += item.file ? 1 : 0;
      } catch (error) {
        if (signal.aborted) return;
        complain(error.message.includes(item.path) ? error.message : `${item.path}: ${error.message}`);
        if (error.isPassing || ENDS_ALL.includes(error.code)) waiting.length = 0;
      }
    }
  }

  await Promise.all(Array.from({ length: AT_ONCE }, work));
  const rest = "Choose the others again, and a large file carries on where it stopped.";
  say(done === files.length ? `Uploaded ${counted(done)}.` : `Uploaded ${done} of ${counted(files.length)}. ${rest}`);
}

async function upload(finding) {
  if (underWay) return;
  const { signal } = (underWay = new AbortController());
  const destination = new Destination(form, signal, (reason) => say(`${reason} Trying again.`));
  problems.replaceChildren();
  progress.removeAttribute("value");
  [choices.hidden, problems.hidden, progress.hidden, stop.hidden] = [true, true, false, false];
  say("Getting ready.");
  try {
    const items = await finding;
    if (items.length && mayReplace(items, await destination.names())) await sendAll(items, destination, signal);
    else say("Nothing was uploaded.");
  } catch (error) {
    say("Nothing was uploaded.");
    if (!signal.aborted) complain(error.message);
  }
  underWay = null;
  [choices.hidden, progress.hidden, stop.hidden] = [false, true, true];
  form.dispatchEvent(new Event("uploaded"));
}

async function itemsIn(entry) {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) return [{ path, file: await new Promise((resolve, reject) => entry.file(resolve, reject)) }];
  const reader = entry.createReader();
  let items = [];
  // A reader gives a hundred at a time.
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    items = items.concat(...(await Promise.all(batch.map(itemsIn))));
  }
  return items.length ? items : [{ path }];
}

async function dropped(transfer) {
  const found = [...transfer.items].filter((item) => item.kind === "file").map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry ? itemsIn(entry) : [{ path: file.name, file }];
  });
  return (await Promise.all(found)).flat();
}

choices.hidden = false;
stop.addEventListener("click", () => underWay?.abort());
addEventListener("beforeunload", (event) => underWay && event.preventDefault());

form.addEventListener("change", ({ target }) => {
  upload([...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
  target.value = ""; // Or choosing the same again would be no change.
});

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.toggle("is-target", type === "dragover" && !underWay);
    if (type === "dragover") event.dataTransfer.dropEffect = underWay ? "none" : "copy";
    if (type === "drop") upload(dropped(event.dataTransfer));
  });
}
