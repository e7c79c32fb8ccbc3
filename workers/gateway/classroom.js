// A student's hand and their staff's messages, on top of JupyterLab's page. classroom.py is the other end.

(() => {
  const ASK_EVERY_MS = 5000;
  const READ_KEY = "gshare-messages-read";
  const address = document.currentScript.src.replace(/\.js$/, "");

  const host = document.body.appendChild(document.createElement("div"));
  const root = host.attachShadow({ mode: "open" });
  root.innerHTML = `
    <style>
      :host { color: var(--jp-ui-font-color1, #111); font: 13px/1.45 var(--jp-ui-font-family, system-ui); }
      [hidden] { display: none !important; }
      p { margin: 0; white-space: pre-line; overflow-wrap: anywhere; }
      a { color: var(--jp-content-link-color, #0b57d0); }
      button, input { border: 1px solid var(--jp-border-color0, #888); border-radius: 4px; background: var(--jp-layout-color1, #fff); color: inherit; font: inherit; }
      button { width: fit-content; padding: 3px 10px; cursor: pointer; }
      input { padding: 5px; }
      #hand { position: fixed; z-index: 9000; top: 2px; right: 8px; height: 23px; padding-block: 0; }
      #hand.raised, .main { border-color: transparent; background: #0a7163; color: #fff; }
      #cards { position: fixed; z-index: 9000; top: 34px; right: 8px; width: min(22rem, 90vw); max-height: 80vh; overflow-y: auto; }
      .card { display: grid; gap: 8px; margin-bottom: 8px; padding: 12px; border: 1px solid #0a7163; border-left-width: 4px; border-radius: 6px; background: var(--jp-layout-color1, #fff); }
      .row { display: flex; gap: 8px; }
    </style>
    <button id="hand" aria-controls="form" aria-expanded="false">Raise hand</button>
    <div id="cards">
      <form id="form" class="card" hidden>
        <label for="question">What is it about? You can leave this empty.</label>
        <input id="question" maxlength="200" autocomplete="off">
        <div class="row"><button id="raise" class="main">Raise my hand</button><button id="lower" type="button">Lower my hand</button></div>
        <a id="invite" target="_blank" rel="noopener">Let the staff in, or see who came</a>
      </form>
      <div id="problem" class="card" role="alert" hidden></div>
      <div id="pause" class="card" role="alert" hidden><p id="pause-text"></p><button id="keep" class="main">Keep it running</button></div>
      <div id="messages" role="log"></div>
    </div>`;
  const part = (id) => root.getElementById(id);
  const clock = (moment) => new Date(moment).toLocaleTimeString([], { timeStyle: "short" });
  const read = () => JSON.parse(localStorage.getItem(READ_KEY) ?? "[]");

  function showForm(isShown) {
    part("form").hidden = !isShown;
    part("hand").setAttribute("aria-expanded", isShown);
    if (isShown) part("question").focus();
  }

  function cardOf(message) {
    const [card, from, text, button] = ["div", "strong", "p", "button"].map((name) => document.createElement(name));
    Object.assign(card, { id: `message-${message.id}`, className: "card" });
    from.textContent = `${message.sender}, ${clock(message.sent_at)}`;
    text.textContent = message.text;
    button.textContent = "Dismiss";
    button.addEventListener("click", () => {
      localStorage.setItem(READ_KEY, JSON.stringify([...read(), message.id].slice(-50)));
      card.remove();
    });
    card.append(from, text, button);
    return card;
  }

  function show({ hand, hands_ahead: ahead, messages, pause, url }) {
    part("hand").textContent = hand ? `Hand raised: ${ahead ? `${ahead} before you` : "you are next"}` : "Raise hand";
    part("hand").classList.toggle("raised", Boolean(hand));
    part("raise").textContent = hand ? "Change my question" : "Raise my hand";
    part("lower").hidden = !hand;
    part("invite").href = url;
    part("pause").hidden = !pause;
    const warning = pause ? `“${pause.session_name}” pauses at ${clock(pause.at)}, and what is in memory is lost. Your files are kept.` : "";
    if (part("pause-text").textContent !== warning) part("pause-text").textContent = warning;
    const dismissed = read();
    for (const message of [...messages].reverse()) {
      if (!dismissed.includes(message.id) && !part(`message-${message.id}`)) part("messages").prepend(cardOf(message));
    }
  }

  async function look() {
    if (document.hidden) return;
    const answer = await fetch(address).catch(() => null);
    if (answer?.ok) show(await answer.json());
  }

  async function act(what) {
    const body = JSON.stringify({ act: what, question: part("question").value });
    const answer = await fetch(address, { method: "POST", body }).catch(() => null);
    const said = await answer?.json().catch(() => null);
    part("problem").hidden = Boolean(answer?.ok);
    if (answer?.ok) {
      show(said);
      showForm(false);
    } else {
      part("problem").textContent = `That did not reach the staff. ${said?.message ?? "Try again."}`;
    }
  }

  part("hand").addEventListener("click", () => showForm(part("form").hidden));
  part("form").addEventListener("submit", (event) => {
    event.preventDefault();
    act("raise");
  });
  part("form").addEventListener("keydown", (event) => event.key === "Escape" && showForm(false));
  part("lower").addEventListener("click", () => act("lower"));
  part("keep").addEventListener("click", () => act("keep_running"));
  document.addEventListener("visibilitychange", look);
  setInterval(look, ASK_EVERY_MS);
  look();
})();
