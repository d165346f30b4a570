// Shows the HTML that the kernel draws, and tells the kernel what the user does.
//   data-action, data-value  on anything that can be clicked
//   data-field, data-text    on an input: its name, and the text that the kernel holds for it
//   data-keys                on a button: the keys that press it
//   data-reveal              on what should scroll into view when it appears
//   data-interrupts          on a Stop button for work that a cell is waiting on
//   data-keep                on an input whose text the browser keeps until a kernel has heard it

const keyOf = (node) =>
  `${node.nodeName} ${node.dataset?.key ?? node.dataset?.field ?? node.classList?.[0] ?? ""}`;

// Changes `old` into `fresh` in place, so that focus, selection and scrolling survive a redraw.
function morph(old, fresh) {
  let cursor = old.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    let match = cursor;
    while (match && keyOf(match) !== keyOf(wanted)) {
      match = wanted instanceof Element ? match.nextSibling : null;
    }
    if (!match) {
      old.insertBefore(wanted, cursor);
      continue;
    }
    while (cursor !== match) cursor = removed(cursor);
    cursor = match.nextSibling;
    if (match instanceof Element) {
      copyAttributes(match, wanted);
      morph(match, wanted);
    } else if (match.data !== wanted.data) {
      match.data = wanted.data;
    }
  }
  while (cursor) cursor = removed(cursor);
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function copyAttributes(old, fresh) {
  const isUsers = (name) => name === "open" || (name === "style" && old.matches("textarea"));
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !isUsers(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !isUsers(name)) old.setAttribute(name, value);
  }
}

const GONE = ["restarting", "autorestarting", "terminating", "dead"];
const LAST_WORDS = `<div class="wb-message open" role="status"><span>The kernel has restarted or stopped. \
Run this cell again: your work is kept, and so is what you type here.</span></div>`;
const REPEATABLE = ["page", "step"];

function render({ model, el }) {
  const kernel = model.widget_manager?.kernel;
  const root = el.appendChild(document.createElement("div"));
  const still = `[data-still="${model.get("picture").still}"]`;
  el.appendChild(document.createElement("style")).textContent =
    `${still}, .jp-OutputArea-child:has(${still}) { display: none; }`;
  root.className = "wb-live";
  root.tabIndex = 0;
  let typed = {};
  let awaited;
  let heldKey;
  let revealed = [];
  let isDead = false;

  const pressedBy = (key) => root.querySelector(`[data-keys~="${CSS.escape(key)}"]`);

  const shelf = () => `workbench ${model.get("picture").subject}`;
  const unheard = () => JSON.parse(localStorage.getItem(shelf()) ?? "{}");

  function send(action, value = "") {
    if (isDead) return;
    awaited = Math.random().toString(36);
    model.send({ action, value, fields: typed, receipt: awaited });
    typed = {};
    root.ariaBusy = "true";
  }

  function draw() {
    const { html, receipt } = model.get("picture");
    const hadFocus = root.contains(document.activeElement);
    const fresh = document.createElement("template");
    fresh.innerHTML = html;
    morph(root, fresh.content);
    if (hadFocus && (!root.contains(document.activeElement) || document.activeElement.disabled)) {
      root.focus({ preventScroll: true });
    }
    // Until the kernel has heard all that was typed, its idea of the fields is out of date.
    if (awaited && receipt !== awaited) return;
    if (Object.keys(typed).length) return send("type");
    if (awaited) localStorage.removeItem(shelf());
    awaited = undefined;
    root.ariaBusy = "false";
    for (const input of root.querySelectorAll("[data-field]")) {
      if (input.value !== input.dataset.text) input.value = input.dataset.text;
    }
    for (const box of root.querySelectorAll("[type=checkbox]")) box.checked = box.defaultChecked;
    const shown = [...root.querySelectorAll("[data-reveal]")];
    const added = shown.find((node) => !revealed.includes(node));
    if (hadFocus) added?.scrollIntoView({ block: "nearest" });
    revealed = shown;
    const held = heldKey && pressedBy(heldKey);
    heldKey = undefined;
    held?.click();
  }

  root.addEventListener("input", ({ target }) => {
    if (!target.dataset.field) return;
    typed[target.dataset.field] = target.value;
    if ("keep" in target.dataset) {
      const kept = { ...unheard(), [target.dataset.field]: target.value };
      localStorage.setItem(shelf(), JSON.stringify(kept));
    }
    if (!awaited) send("type");
  });

  root.addEventListener("click", ({ target, detail }) => {
    const { action, value } = target.closest("[data-action]")?.dataset ?? {};
    // The second half of a double click would land on what the first half brought up.
    const isEcho = detail > 1 && !REPEATABLE.includes(action) && !target.matches("input");
    if (!action || isEcho) return;
    // A kernel hears clicks only between cells.
    if (kernel && target.closest("[data-interrupts]")) kernel.interrupt();
    else send(action, value);
  });

  root.addEventListener("keydown", (event) => {
    const isChord = event.ctrlKey || event.metaKey;
    const inField = event.target.matches("[data-field]");
    const chord = isChord ? (event.shiftKey ? "ctrl+shift+" : "ctrl+") : "";
    let key = chord + event.key.toLowerCase();
    // JupyterLab would take keys as commands on the cell, such as undoing its code.
    if (key !== "ctrl+s") event.stopPropagation();
    if (event.altKey || event.isComposing) return;
    if (inField && (key === "escape" || (key === "enter" && event.target.matches("input")))) {
      root.focus({ preventScroll: true });
      key = "";
    } else if (inField && !isChord) {
      return;
    }
    const target = key && pressedBy(key);
    // What was just typed may be about to enable the button.
    if (isChord && awaited && target?.disabled) heldKey = key;
    if (target && (!event.repeat || key.startsWith("arrow"))) {
      target.matches("[data-field]") ? target.focus() : target.click();
    }
    if (target || !key) event.preventDefault();
  });

  function notice(_, status) {
    if (isDead || !GONE.includes(status)) return;
    isDead = true;
    root.classList.add("wb-dead");
    root.ariaBusy = "false";
    root.querySelector(".wb-messages").innerHTML = LAST_WORDS;
  }

  model.on("change:picture", draw);
  kernel?.statusChanged.connect(notice);
  draw();
  const held = (field) => root.querySelector(`[data-field="${CSS.escape(field)}"]`)?.dataset.text;
  const lost = Object.entries(unheard()).filter(([field, text]) => (held(field) ?? text) !== text);
  if (lost.length) send("recover", JSON.stringify(Object.fromEntries(lost)));
  return () => kernel?.statusChanged.disconnect(notice);
}

export default { render };
