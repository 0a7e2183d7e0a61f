"use strict";

const CONTROL = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

function visible(text) {
  return text.replace(CONTROL, (character) => {
    const code = character.charCodeAt(0).toString(16).padStart(2, "0");
    return (code.length > 2 ? "\\u" : "\\x") + code;
  });
}

// Everything from a run becomes a text node here. Nothing is ever parsed as markup.
function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean).map((child) => (typeof child === "string" ? visible(child) : child)));
  return node;
}

function setUpFilters(board) {
  const field = (name) => board.querySelector(`.filters [name=${name}]`);
  const rows = [...board.querySelectorAll(".grid tbody tr")];
  const apply = () => {
    const [search, category, trait] = ["search", "category", "trait"].map((name) => field(name).value);
    for (const row of rows) {
      row.hidden = !(
        row.cells[0].textContent.toLowerCase().includes(search.trim().toLowerCase()) &&
        (!category || row.dataset.category === category) &&
        (!trait || JSON.parse(row.dataset.traits).includes(trait))
      );
    }
    board.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  };
  board.querySelector(".filters").addEventListener("input", apply);
  for (const label of board.querySelectorAll("[data-filter]")) {
    label.addEventListener("click", () => {
      for (const name of ["search", "category", "trait"]) field(name).value = "";
      field(label.dataset.filter).value = label.dataset.value;
      apply();
      board.querySelector(".filters").scrollIntoView({ block: "center" });
    });
  }
  apply();
}

function tiles(attempt) {
  const level = (value) => (value === undefined ? undefined : `${value} / 2`);
  const { input_tokens: input, output_tokens: output } = attempt.usage;
  const facts = {
    Score: attempt.score,
    Correctness: level(attempt.correctness),
    Efficiency: level(attempt.efficiency),
    Discipline: level(attempt.discipline),
    "Raw reward": attempt.raw_reward,
    Verdict: attempt.verdict,
    "Stop reason": attempt.stop_reason,
    "Likeliest cause": attempt.cause,
    "Tokens in / out": input || output ? `${input ?? "?"} / ${output ?? "?"}` : undefined,
    "Agent time": attempt.seconds.agent === undefined ? undefined : `${attempt.seconds.agent.toFixed(1)} s`,
  };
  const tile = (name, value, tone) => make("div", tone, make("small", "", name), make("b", "", String(value)));
  const known = Object.entries(facts).filter(([, value]) => value !== undefined);
  return make("div", "tiles", tile("Status", attempt.status, attempt.status), known.map(([name, value]) => tile(name, value)));
}

function missedCheck(miss) {
  const sides = ["expected", "actual"]
    .filter((side) => side in miss)
    .flatMap((side) => [make("dt", "", side), make("dd", "", make("pre", "", miss[side] || "(empty)"))]);
  const line = miss.line && make("small", "", `  line ${miss.line}`);
  const title = make("p", "", make("span", "pill", miss.axis), miss.message, line);
  return make("div", `miss ${miss.level ? "partial" : "fail"}`, title, sides.length && make("dl", "facts", sides));
}

function toolCall(call) {
  const ending = call.timed_out ? "timed out" : call.exit_code && `exit ${call.exit_code}`;
  return make(
    "div",
    "block",
    make("pre", "command", call.command),
    call.stdout && make("pre", "", call.stdout),
    call.stderr && make("pre", "stderr", call.stderr),
    ending && make("small", "", ending),
  );
}

function folded(title, ...body) {
  return make("details", "", make("summary", "", title), ...body);
}

function transcriptStep(step) {
  if (step.source === "gap") return make("p", "notice", step.text);
  if (step.source === "system") return make("div", "step", folded("system", make("p", "", step.text)));
  return make(
    "div",
    `step ${step.source}`,
    make("small", "", step.source + (step.cut_off ? ", cut off at the token cap" : "")),
    step.reasoning && folded("reasoning", make("p", "muted", step.reasoning)),
    step.text && make("p", "", step.text.trim()),
    (step.calls ?? []).map(toolCall),
  );
}

function diff(text) {
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  const lines = text.trimEnd().split("\n").map((line) => make("span", kinds[line[0]], line + "\n"));
  return make("div", "block", make("pre", "", lines));
}

function describe(attempt) {
  const section = (title, parts) => (parts.length ? [make("h3", "", title), ...parts] : []);
  return [
    tiles(attempt),
    ...section("Error", attempt.error ? [make("div", "miss error", make("pre", "", attempt.error))] : []),
    ...section("Missed checks", attempt.misses.map(missedCheck)),
    ...section("Adjustments", attempt.adjustments.map((note) => make("p", "warn", note))),
    ...section("Transcript", attempt.steps.map(transcriptStep)),
    ...section("Workspace diff", attempt.diff ? [diff(attempt.diff)] : []),
    ...section("Logs", Object.entries(attempt.logs).map(([name, log]) => folded(name, make("div", "block", make("pre", "", log))))),
    ...section("Full trace", attempt.trace ? [make("code", "muted", attempt.trace)] : []),
  ];
}

const dialog = document.getElementById("attempt");

// The address names the open attempt, so that it can be sent to someone.
function open(number) {
  const data = document.getElementById(`data-${number}`);
  if (!data) return;
  const attempt = JSON.parse(data.textContent);
  const subtitle = make("small", "", `${attempt.variant}, attempt ${attempt.attempt}`);
  dialog.querySelector("h2").replaceChildren(visible(attempt.scenario), " ", subtitle);
  dialog.querySelector("article").replaceChildren(...describe(attempt));
  dialog.dataset.showing = number;
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  history.replaceState(null, "", `#attempt-${number}`);
}

function move(by) {
  const shown = [...document.querySelectorAll("tr:not([hidden]) [data-attempt]")].map((button) => button.dataset.attempt);
  open(shown[shown.indexOf(dialog.dataset.showing) + by]);
}

function openFromAddress() {
  open(location.hash.replace("#attempt-", ""));
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.attempt) open(target.dataset.attempt);
  else if (target.dataset.move) move(Number(target.dataset.move));
  else if (target.id === "theme") switchTheme();
  else if (target.id === "close" || target === dialog) dialog.close();
});
dialog.addEventListener("keydown", ({ key }) => {
  if (key === "ArrowLeft" || key === "ArrowRight") move(key === "ArrowLeft" ? -1 : 1);
});
dialog.addEventListener("close", () => history.replaceState(null, "", location.href.split("#")[0]));
window.addEventListener("hashchange", openFromAddress);
document.querySelectorAll(".board").forEach(setUpFilters);
openFromAddress();
