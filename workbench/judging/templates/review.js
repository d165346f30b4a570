"use strict";
const byId = (id) => document.getElementById(id);
const answers = [...document.querySelectorAll("template[data-answer]")];
const ids = answers.map((answer) => answer.dataset.answer);
const labelButtons = [...document.querySelectorAll("[data-label]")];
const words = labelButtons.map((button) => button.dataset.label);
const storageKey = `review ${document.body.dataset.review}`;
const noWork = () => ({ name: "", labels: {}, notes: {}, isSaved: true });

let work = noWork();
let place = 0; // one past the last answer is the closing screen
let isRemembered = true;

function tell(message) {
  const forgetful =
    "This browser will not remember your work. Press Save my labels before you close the page.";
  byId("notice").textContent = message || (isRemembered ? "" : forgetful);
  byId("notice").hidden = !byId("notice").textContent;
}

// A private window, or a page opened inside a mail program, may have no storage.
function withStorage(action) {
  try {
    action();
  } catch {
    isRemembered = false;
  }
}

function recall() {
  withStorage(() => (work = { ...noWork(), ...JSON.parse(localStorage.getItem(storageKey)) }));
  byId("name").value = work.name;
}

function remember({ isSaved = false } = {}) {
  work.isSaved = isSaved;
  withStorage(() => localStorage.setItem(storageKey, JSON.stringify(work)));
  tell("");
  showProgress();
}

function nextUnlabelled(start) {
  const order = [...ids.keys()];
  return [...order.slice(start), ...order.slice(0, start)].find((n) => !work.labels[ids[n]]) ?? ids.length;
}

const labelled = () => ids.filter((id) => work.labels[id]).length;

function showProgress() {
  const state = !labelled() ? "" : work.isSaved ? ", and saved to a file" : ", not yet saved to a file";
  byId("progress").textContent = `${labelled()} of ${ids.length} labelled${state}`;
  byId("save").classList.toggle("primary", labelled() > 0 && !work.isSaved);
  placeButtons.forEach((button, n) => {
    button.className = work.labels[ids[n]] ?? "";
    button.setAttribute("aria-current", n === place);
  });
  for (const button of labelButtons) {
    button.disabled = place === ids.length;
    button.setAttribute("aria-pressed", button.dataset.label === work.labels[ids[place]]);
  }
}

function goTo(wanted) {
  const last = labelled() === ids.length ? ids.length : ids.length - 1;
  place = Math.min(Math.max(wanted, 0), last);
  const answer = answers[place];
  byId("end").hidden = Boolean(answer);
  for (const part of ["question", "answer", "wanted"]) byId(part).hidden = !answer;
  byId("note").disabled = !answer;
  byId("note").value = work.notes[ids[place]] ?? "";
  byId("previous").disabled = place === 0;
  byId("next").disabled = place === last;
  if (answer) {
    const copyOf = (template) => template.content.cloneNode(true);
    for (const part of ["question", "wanted"]) {
      byId(part).replaceChildren(copyOf(byId(`${part}-${answer.dataset.question}`)));
    }
    byId("answer").replaceChildren(copyOf(answer));
    for (const holder of byId("wanted").querySelectorAll("[data-file]")) {
      holder.append(copyOf(byId(`file-${holder.dataset.file}`)));
    }
    byId("places").scrollLeft = placeButtons[place].offsetLeft - byId("places").clientWidth / 2;
  }
  showProgress();
}

// On a phone, the answer would otherwise start below the fold.
function turnTo(wanted) {
  tell("");
  goTo(wanted);
  byId("places").scrollIntoView();
}

function label(word) {
  if (place === ids.length) return;
  work.labels[ids[place]] = word;
  remember();
  byId("help").open = false;
  turnTo(nextUnlabelled(place));
}

function save() {
  const reviewer = work.name.trim();
  if (!labelled()) return tell("Label at least one answer first.");
  if (!reviewer) {
    byId("name").focus();
    return tell("Type your name, so that your labels are kept under it. Then save again.");
  }
  // Every answer is listed, labelled or not: together they say which sample was drawn.
  const labels = ids.map((id) => ({
    answer_id: id,
    label: work.labels[id] ?? "",
    note: work.notes[id] ?? "",
    reviewer,
  }));
  const file = new Blob([JSON.stringify({ labels }, null, 1)], { type: "application/json" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  const slug = reviewer.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-").slice(0, 40);
  link.download = `labels-${slug}-${document.body.dataset.review.slice(0, 4)}.json`;
  link.click();
  remember({ isSaved: true });
  tell(`Look for ${link.download} among your downloads, and send it back.`);
}

async function load(file) {
  let rows = [];
  try {
    rows = JSON.parse(await file.text()).labels.filter((row) => ids.includes(row.answer_id));
  } catch {
    // It is refused below, as one with no rows of ours.
  }
  if (!rows.length) return tell(`${file.name} was not saved from this review. Choose another file.`);
  if (!work.isSaved && labelled() && !confirm("Replace the labels on this page with the file's?")) return;
  work = { ...noWork(), name: String(rows[0].reviewer ?? "") };
  for (const row of rows) {
    if (words.includes(row.label)) work.labels[row.answer_id] = row.label;
    work.notes[row.answer_id] = String(row.note ?? "");
  }
  startOver();
}

function startOver() {
  byId("name").value = work.name;
  remember({ isSaved: true });
  goTo(nextUnlabelled(0));
}

const placeButtons = ids.map((_, n) => {
  const button = document.createElement("button");
  button.textContent = n + 1;
  button.tabIndex = -1; // the arrow keys move between answers
  button.onclick = () => turnTo(n);
  return byId("places").appendChild(button);
});

for (const button of labelButtons) {
  // The second click of a double click would label the next answer unread.
  button.onclick = (event) => event.detail < 2 && label(button.dataset.label);
}
byId("previous").onclick = () => turnTo(place - 1);
byId("next").onclick = () => turnTo(place + 1);
byId("save").onclick = byId("finish").onclick = save;
byId("load").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => load(target.files[0]).then(() => (target.value = ""));
byId("reset").onclick = () => {
  if (!confirm("Clear the name, labels and notes on this page?")) return;
  work = noWork();
  startOver();
};
byId("name").oninput = ({ target }) => {
  work.name = target.value;
  remember();
};
byId("note").oninput = ({ target }) => {
  work.notes[ids[place]] = target.value;
  remember();
};

const keys = {
  ...Object.fromEntries(words.map((word) => [word[0], () => label(word)])),
  n: () => byId("note").focus(),
  s: save,
  arrowleft: () => turnTo(place - 1),
  arrowright: () => turnTo(place + 1),
};
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const key = event.key?.toLowerCase();
  if (event.target.matches("input, textarea")) {
    if (key !== "escape" && (key !== "enter" || event.shiftKey)) return;
    event.preventDefault();
    event.target.blur();
  } else if (event.repeat && (keys[key] || key === "enter")) {
    event.preventDefault(); // a key that is held down would label answers unread
  } else if (keys[key]) {
    event.preventDefault();
    keys[key]();
  }
});
// With the page open twice, neither copy may overwrite what the other did.
addEventListener("storage", (event) => {
  if (event.key !== storageKey) return;
  recall();
  goTo(place);
});
addEventListener("beforeunload", (event) => {
  if (!isRemembered && !work.isSaved) event.preventDefault();
});

recall();
tell("");
byId("help").open = !labelled();
goTo(nextUnlabelled(0));
