// One page for rating explanations and for answering items. pages.py describes `form`.
const PAUSE = 500; // milliseconds in which a new row takes no click, so that a double click cannot answer it unread
const byId = id => document.getElementById(id);
const filled = (pattern, values) => pattern.replace(/\{(\w+)\}/g, (_, name) => values[name]);
let person = null, rows = [], place = 0, active = 0, notice = "", pause = null;

// Each answer is stored under a key of its own, so that neither another tab nor another person can erase it.
const unstored = new Map();
const stored = {
  get(key) {
    if (unstored.has(key)) return unstored.get(key);
    try { return localStorage.getItem(`${form.name}/${key}`); } catch { return null; }
  },
  set(key, value) {
    try { localStorage.setItem(`${form.name}/${key}`, value); } catch { unstored.set(key, value); }
  },
};
const answerKey = (row, question) => `${person.id}/${row.id}/${question.key}`;
const answer = (row, question) => stored.get(answerKey(row, question)) || "";
const firstOpen = row => row.questions.findIndex(question => !answer(row, question));
const isFinished = row => firstOpen(row) < 0;

// The name in hexadecimal, which survives any encoding that the saved file is later given.
function idOf(name) {
  const bytes = new TextEncoder().encode(name);
  return "u" + [...bytes].map(byte => byte.toString(16).padStart(2, "0")).join("");
}

function hash(words) {
  let value = 2166136261;
  for (const character of words) value = Math.imul(value ^ character.codePointAt(0), 16777619);
  value = Math.imul(value ^ (value >>> 16), 2246822507);
  value = Math.imul(value ^ (value >>> 13), 3266489909);
  return (value ^ (value >>> 16)) >>> 0;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function people() {
  return JSON.parse(stored.get("people") ?? "[]");
}

function fromAddress(...names) {
  const found = [...new URLSearchParams(location.search)].find(([name]) => names.includes(name.toLowerCase()));
  return found?.[1].trim() ?? "";
}

function welcome() {
  const given = fromAddress("prolific_pid", "participant");
  person = null;
  byId("name").value = given;
  byId("who").hidden = byId("leave").hidden = Boolean(given);
  byId("known").replaceChildren(...(given ? [] : people()).map(name =>
    element("button", { onclick: () => begin(name) }, filled(text.resume, { name }))));
  byId("welcome").hidden = false;
  byId("work").hidden = true;
}

function begin(typed) {
  const folded = name => name.normalize("NFKC").toLowerCase();
  const tidy = typed.trim().replace(/\s+/g, " ");
  const name = people().find(known => folded(known) === folded(tidy)) ?? tidy;
  stored.set("people", JSON.stringify([...new Set([...people(), name])]));
  person = { name, id: idOf(name), seed: folded(name) };
  // Nobody gets a second list, whatever address they come back by.
  const asked = Number(fromAddress("list"));
  const drawn = form.lists[asked - 1] ? asked - 1 : hash(person.seed) % form.lists.length;
  const list = Number(stored.get(`${person.id}/list`) ?? drawn);
  stored.set(`${person.id}/list`, String(list));
  rows = form.lists[list].map(index => form.rows[index]);
  if (form.shuffled) rows.sort((a, b) => hash(`${person.seed} ${a.id}`) - hash(`${person.seed} ${b.id}`));
  document.activeElement.blur();
  byId("welcome").hidden = true;
  byId("work").hidden = false;
  byId("person").textContent = name;
  go(Math.max(rows.findIndex(row => !isFinished(row)), 0));
}

function optionsOf(row, question) {
  const moving = question.options.slice(0, question.rotating), turn = hash(`${row.id} ${person.seed}`) % (moving.length || 1);
  return [...moving.slice(turn), ...moving.slice(0, turn), ...question.options.slice(question.rotating)];
}

function go(to) {
  place = Math.min(Math.max(to, 0), rows.length - 1);
  const row = rows[place];
  active = Math.max(firstOpen(row), 0);
  notice = "";
  byId("row").replaceChildren(
    ...row.parts.flatMap(part => [
      ...(part.heading ? [element("h2", {}, part.heading)] : []),
      element("p", { id: part.key, className: part.marked ? "marked" : "", dir: "auto" }, part.text),
    ]),
    ...row.questions.map((question, index) => element("fieldset", {},
      ...(question.name ? [element("legend", {}, question.name), element("p", {}, question.help)] : []),
      element("div", { className: question.name ? "options" : "options stacked" },
        ...optionsOf(row, question).map(([value, label], number) => element("button",
          { value, dir: "auto", onclick: event => respond(index, value, event) },
          question.name || /^\d+$/.test(label) ? label : `${number + 1}. ${label}`))))),
  );
  refresh();
  scrollTo(0, 0);
}

function refresh() {
  if (!person) return;
  const row = rows[place], done = rows.filter(isFinished).length;
  byId("row").querySelectorAll("fieldset").forEach((fieldset, index) => {
    fieldset.classList.toggle("active", index === active);
    fieldset.disabled = pause !== null;
    for (const button of fieldset.elements) button.ariaPressed = button.value === answer(row, row.questions[index]);
  });
  byId("progress").value = done / rows.length;
  byId("status").textContent = filled(text.progress, { number: place + 1, count: rows.length, done });
  const said = [notice || (done === rows.length ? text.all_done : ""), unstored.size ? text.no_storage : ""];
  byId("notice").textContent = said.join(" ").trim();
  byId("back").disabled = pause !== null || place === 0;
  byId("next").disabled = pause !== null || place === rows.length - 1;
  byId("unfinished").hidden = nextUnfinished() < 0;
  byId("unfinished").disabled = byId("leave").disabled = pause !== null;
  byId("save").classList.toggle("primary", done === rows.length);
}

function nextUnfinished() {
  const later = rows.findIndex((row, index) => index > place && !isFinished(row));
  return later >= 0 ? later : rows.findIndex((row, index) => index < place && !isFinished(row));
}

function goByClick(to) {
  clearTimeout(pause);
  pause = setTimeout(() => { pause = null; refresh(); }, PAUSE);
  go(to);
}

function respond(index, value, click) {
  const row = rows[place], wasFinished = isFinished(row);
  stored.set(answerKey(row, row.questions[index]), value);
  active = isFinished(row) ? index : firstOpen(row);
  notice = "";
  if (isFinished(row) && !wasFinished && nextUnfinished() >= 0) return (click ? goByClick : go)(nextUnfinished());
  refresh();
  if (rows.every(isFinished)) byId("notice").scrollIntoView({ block: "center" });
}

function save() {
  const quoted = '"' + person.name.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""') + '"';
  const keys = rows[0].questions.map(question => question.key);
  const lines = [
    ["form", "id", form.role, `${form.role}_id`, ...keys],
    ...rows.map(row => [form.name, row.id, quoted, person.id, ...row.questions.map(question => answer(row, question))]),
  ];
  const content = "\ufeff" + lines.map(line => line.join(",") + "\r\n").join("");
  const href = URL.createObjectURL(new Blob([content], { type: "text/csv" }));
  element("a", { href, download: `${form.name}-${person.name}.csv` }).click();
  const count = rows.filter(row => !isFinished(row)).length;
  notice = count ? filled(text.saved_unfinished, { count }) : text.saved;
  refresh();
}

function pressed(key) {
  const row = rows[place], question = row.questions[active], options = optionsOf(row, question);
  const choose = step => () => { active = Math.min(Math.max(active + step, 0), row.questions.length - 1); refresh(); };
  const option = /^[1-9]$/.test(key) && (options.every(([, label]) => /^\d+$/.test(label))
    ? options.find(([, label]) => label === key) : options[key - 1]);
  const forward = getComputedStyle(document.body).direction === "rtl" ? -1 : 1;
  return option ? () => respond(active, option[0]) : {
    ArrowLeft: () => go(place - forward), ArrowRight: () => go(place + forward), ArrowUp: choose(-1), ArrowDown: choose(1),
    Backspace: () => respond(active, ""), s: save, S: save,
  }[key];
}

document.addEventListener("keydown", event => {
  const action = person && !(event.ctrlKey || event.metaKey || event.altKey || event.repeat) && pressed(event.key);
  if (action) { event.preventDefault(); action(); }
});
addEventListener("storage", refresh);
byId("signin").onsubmit = event => { event.preventDefault(); begin(byId("name").value); goByClick(place); };
byId("known").onclick = () => person && goByClick(place);
byId("leave").onclick = welcome;
byId("back").onclick = () => goByClick(place - 1);
byId("next").onclick = () => goByClick(place + 1);
byId("unfinished").onclick = () => goByClick(nextUnfinished());
byId("save").onclick = save;
welcome();
