// Sending files to a folder's server, through the gateway. A file goes in parts, carries on where it broke off, and
// takes its place only if its SHA-256 is right.

import { Sha256 } from "./sha256.js";

const PART_BYTES = 8 * 2 ** 20;
const PATIENCE_MS = 5 * 60_000; // Since it last got anywhere.
const PASSING_STATUSES = [0, 408, 429, 502, 503, 504];
const PASSING_CODES = ["busy", "wrong_offset"];

class Refusal extends Error {
  constructor({ status, response }) {
    super(response?.error?.message ?? (status ? `The server answered HTTP ${status}.` : "The connection was lost."));
    this.code = response?.error?.code;
    this.status = status;
    this.isPassing = PASSING_STATUSES.includes(status) || PASSING_CODES.includes(this.code);
  }
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Destination {
  #form;
  #ticket;
  #signal;
  #onWait;

  // `form` leads to a ticket, and holds the folder's path, percent-encoded.
  constructor(form, signal, onWait) {
    this.#form = form;
    this.#signal = signal;
    this.#onWait = onWait;
  }

  async names() {
    const listing = await this.#persist(() => this.#unlessMissing(this.#ask("GET", "", { do: "list", depth: 1 })));
    return new Set(listing?.results.map((entry) => entry.path));
  }

  makeFolder(path) {
    return this.#persist(() => this.#ask("POST", path, { do: "mkdir" }));
  }

  // `onProgress` is given how many of its bytes have gone.
  async send(path, file, onProgress) {
    const upload = { path, file, onProgress, hash: new Sha256(), hashed: 0, sha256: "", reached: 0 };
    try {
      await this.#persist((renew) => this.#sendRest(upload, renew));
    } catch (error) {
      if (error.code !== "checksum_mismatch") throw error;
      // What was there to carry on from was another file's, and the server has thrown it away.
      await this.#persist((renew) => this.#sendRest(upload, renew));
    }
  }

  async #sendRest(upload, renew) {
    const { path, file, onProgress } = upload;
    const isLarge = file.size > PART_BYTES;
    let offset = isLarge ? ((await this.#unlessMissing(this.#ask("GET", path, { do: "offset" })))?.offset ?? 0) : 0;
    // The answer to the last part may be all that was lost.
    if (isLarge && upload.sha256 && !offset) {
      const there = await this.#unlessMissing(this.#ask("GET", path, { do: "checksum" }));
      if (there?.sha256 === upload.sha256) return;
    }
    if (offset >= file.size) offset = Math.max(file.size - 1, 0);
    do {
      const end = Math.min(offset + PART_BYTES, file.size);
      const query = file.lastModified > 0 ? { modified_ns: `${file.lastModified}000000` } : {};
      await this.#hashUpTo(upload, end);
      if (end === file.size) query.sha256 = upload.sha256;
      const headers = isLarge ? { "Content-Range": `bytes ${offset}-${end - 1}/${file.size}` } : {};
      const onUpload = (event) => onProgress(offset + event.loaded);
      await this.#ask("PUT", path, query, { body: file.slice(offset, end), headers, onUpload });
      offset = end;
      if (offset > upload.reached) renew();
      upload.reached = Math.max(upload.reached, offset);
    } while (offset < file.size);
  }

  async #hashUpTo(upload, end) {
    while (!upload.sha256 && (upload.hashed < end || !upload.file.size)) {
      this.#signal.throwIfAborted();
      const bytes = new Uint8Array(await upload.file.slice(upload.hashed, upload.hashed + PART_BYTES).arrayBuffer());
      upload.hashed += PART_BYTES;
      if (upload.hashed < upload.file.size) upload.hash.add(bytes);
      else upload.sha256 = upload.hash.finish(bytes);
    }
  }

  async #persist(attempt) {
    let end, pauseMs;
    const renew = () => ([end, pauseMs] = [Date.now() + PATIENCE_MS, 250]);
    renew();
    for (;;) {
      try {
        return await attempt(renew);
      } catch (error) {
        this.#signal.throwIfAborted();
        if (!error.isPassing || Date.now() > end) throw error;
        this.#onWait(error.message);
        await sleep((pauseMs = Math.min(2 * pauseMs, 3000)));
      }
    }
  }

  async #unlessMissing(answer) {
    try {
      return await answer;
    } catch (error) {
      if (error.status !== 404) throw error;
    }
  }

  async #ask(method, path, query, { headers, ...options } = {}, isFreshTicket = !this.#ticket) {
    const asked = (this.#ticket ??= this.#newTicket());
    try {
      const { url, ticket } = await asked;
      const names = [this.#form.dataset.path, ...path.split("/").map(encodeURIComponent)].filter(Boolean);
      const address = `${url}${names.join("/")}?${new URLSearchParams(query)}`;
      return await this.#request(method, address, { headers: { ...headers, Authorization: `Bearer ${ticket}` }, ...options });
    } catch (error) {
      const hasNone = error.code === "bad_ticket" || !(await asked.catch(() => null));
      if (hasNone && this.#ticket === asked) this.#ticket = undefined;
      if (error.code !== "bad_ticket" || isFreshTicket) throw error;
      return this.#ask(method, path, query, { headers, ...options }, true); // A ticket lasts an hour.
    }
  }

  async #newTicket() {
    const answer = await this.#request("POST", this.#form.action, { body: new FormData(this.#form) }).catch((error) => {
      if (error.isPassing) throw error;
    });
    if (answer?.ticket) return answer;
    throw Object.assign(new Error("You can no longer upload here. Reload this page to see why."), { code: "bad_ticket" });
  }

  // Not fetch, which tells nothing of an upload's progress.
  #request(method, address, { body, headers = {}, onUpload }) {
    this.#signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();
      const abort = () => request.abort();
      request.open(method, address);
      request.responseType = "json";
      for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
      if (onUpload) request.upload.addEventListener("progress", onUpload);
      this.#signal.addEventListener("abort", abort);
      request.addEventListener("loadend", () => {
        this.#signal.removeEventListener("abort", abort);
        if (request.status >= 200 && request.status < 300) resolve(request.response);
        else reject(new Refusal(request));
      });
      request.send(body);
    });
  }
}
