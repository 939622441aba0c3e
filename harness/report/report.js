"use strict";
// Text from items and models reaches the page only as text nodes, through `element`.

const PAGE_SIZE = 25;
const DISAGREEMENT = 0.5;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const percent = (share) => (100 * share).toFixed(0);
const count = (number) => number.toLocaleString("en");

// Sorting

const collator = new Intl.Collator("en", { numeric: true });

function sortBy(header) {
  const table = header.closest("table");
  const figures = header.classList.contains("figure");
  const ascending = header.ariaSort ? header.ariaSort === "descending" : !figures;
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  header.ariaSort = ascending ? "ascending" : "descending";

  // A figure sorts by the first number that it shows, whatever stands around that.
  const text = (row) => row.cells[header.cellIndex].textContent;
  const key = figures ? (row) => text(row).replaceAll(",", "").match(/-?\d+(\.\d+)?/)?.[0] ?? "" : text;
  const order = figures ? (a, b) => parseFloat(a) - parseFloat(b) : collator.compare;
  const rows = [...table.tBodies[0].rows].map((row) => [key(row), row]);
  rows.sort(([a], [b]) => (a === "") - (b === "") || (ascending ? order(a, b) : order(b, a))); // blanks go last
  table.tBodies[0].append(...rows.map(([, row]) => row));
}

for (const button of document.querySelectorAll(".sortable th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}

// A table that is wider than the screen says so.

const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) target.classList.toggle("overflowing", target.scrollWidth > target.clientWidth + 1);
});
for (const frame of document.querySelectorAll(".scroll")) widths.observe(frame);

// Paper cannot be clicked, so the tables are opened for printing.

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = [...document.querySelectorAll(".more > details:not(.browser):not([open])")];
  for (const details of openedForPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of openedForPrint) details.open = false;
});

// The item browser. item_browser.py describes the data.

const OUTCOMES = {
  right: ([score]) => score === 1,
  mixed: ([score]) => score > 0 && score < 1,
  wrong: ([score]) => score === 0,
  literal: ([, choice], item) => item.gold_name !== "literal" && choice === "literal",
  unanswered: ([, choice, , , replies]) => choice.includes("no answer") || replies.some((reply) => reply[2] !== "ok"),
};

async function unpack(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const groupsOf = (item) => Object.entries(item.groups).flatMap(([name, values]) => values.map((v) => `${name}: ${v}`));

const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/[‘’ʼ]/g, "'").replace(/[“”„]/g, '"');

function searchText(item) {
  const replies = item.answers.flatMap((answer) => answer?.[4].flatMap(([text, , , reasoning]) => [text, reasoning]) ?? []);
  return plain([item.id, item.text, ...(item.explained ? [item.options[item.gold]] : item.options), ...replies].join("\n"));
}

// The places of the models that the filters are about: the one or two that are chosen, or else all.
function chosenModels(fields, models) {
  const named = [fields.model.value, fields.other.value].map((name) => models.indexOf(name)).filter((at) => at >= 0);
  return named.length ? [...new Set(named)] : [...models.keys()];
}

function matcher(fields, models) {
  const [group, outcome, shown] = [fields.group.value, OUTCOMES[fields.outcome.value], chosenModels(fields, models)];
  const words = plain(fields.text.value).split(/\s+/).filter(Boolean);
  return (item) => {
    const answers = shown.map((at) => item.answers[at]);
    if (!answers.some(Boolean) || (group && !item.tags.includes(group))) return false;
    if (!words.every((word) => (item.search ??= searchText(item)).includes(word))) return false;
    if (fields.disagree.checked) {
      // A lone model is set against all the others.
      const scores = (some) => some.filter((answer) => answer && answer[0] !== null).map(([score]) => score);
      const rivals = scores(shown.length > 1 ? answers : item.answers);
      if (!scores(answers).some((a) => rivals.some((b) => Math.abs(a - b) > DISAGREEMENT - 1e-3))) return false;
    }
    const fits = (answer) => answer && outcome(answer, item);
    return !outcome || (fields.model.value === "every" ? answers.every(fits) : answers.some(fits));
  };
}

function replyView(item, [text, option, status, reasoning]) {
  const read = option !== null ? `read as option ${option + 1}` : item.explained ? "" : "a tie";
  const view = element("li", "", element("span", "reply", text), element("span", "muted", status === "ok" ? read : status.replace("_", " ")));
  if (reasoning) view.append(element("details", "", element("summary", "", "reasoning"), element("p", "reply", reasoning)));
  return view;
}

function answerRow(item, model, [score, choice, chosen, probabilities]) {
  const shares = probabilities.length ? probabilities : chosen;
  const cells = (item.explained ? [] : item.options).map((_, index) => {
    const cell = element("td", "figure share", shares.length ? percent(shares[index]) : "");
    cell.style.setProperty("--share", shares[index] ?? 0);
    return cell;
  });
  const measure = item.explained ? "" : probabilities.length ? "probability" : chosen.length ? "times chosen" : "no records";
  const rest = [element("td", "muted", measure), element("td", "figure", score === null ? "" : percent(score)), element("td", "", choice)];
  return element("tr", "", element("td", "name", model), ...cells, ...rest);
}

function quoted(node, language) {
  return Object.assign(node, { lang: language, dir: "auto" });
}

function itemDetails(item, { models, language, shown, link }) {
  const gold = (index) => (index === item.gold ? "gold" : "");
  const offered = item.explained ? [] : item.options;
  const options = offered.map((text, index) =>
    element("li", "", quoted(element("span", gold(index), text), language), element("span", "role", item.roles?.[index] ?? (gold(index) && "correct"))),
  );
  const reference = item.explained && item.gold !== undefined ? [element("h4", "", "Reference reading"), quoted(element("p", "", item.options[item.gold]), language)] : [];
  const numbers = offered.map((_, index) => element("th", `figure ${gold(index)}`, index + 1));
  const rest = [element("th", "", item.explained ? "" : "% by option"), element("th", "figure", "score %"), element("th", "", item.explained ? "verdict" : "main choice")];
  const header = element("thead", "", element("tr", "", element("th", "", "model"), ...numbers, ...rest));
  const answers = shown.flatMap((at) => (item.answers[at] ? [[models[at], item.answers[at]]] : []));
  const rows = answers.map(([model, answer]) => answerRow(item, model, answer));
  const replies = answers.flatMap(([model, [, , , , said]]) =>
    said.length ? [element("h4", "", `${model} replied`), element("ul", "replies", ...said.map((reply) => replyView(item, reply)))] : [],
  );
  const table = element("div", "scroll", element("table", "answers", header, element("tbody", "", ...rows)));
  widths.observe(table);
  const tags = [...item.tags, ...(item.control ? ["control item"] : []), ""].join(" · ");
  return element(
    "div",
    "opened",
    element("p", "notes", tags, Object.assign(element("a", "", "link to this item"), { href: link(item) })),
    quoted(element("p", "passage", item.text), language),
    element("ol", "options", ...options),
    ...reference,
    table,
    ...replies,
  );
}

function itemView(item, view) {
  const marks = view.shown.map((at) => {
    const answer = item.answers[at], isScored = answer && answer[0] !== null;
    const mark = element("i", `mark ${isScored ? ["right", "mixed", "wrong"].find((name) => OUTCOMES[name](answer)) : "missing"}`);
    mark.title = `${view.models[at]}: ${isScored ? `${percent(answer[0])}%` : "no score"}`;
    return mark;
  });
  const preview = quoted(element("span", "preview", item.text), view.language);
  const summary = element("summary", "", element("span", "id", item.id), preview, element("span", "marks", ...marks));
  const details = Object.assign(element("details", "item", summary), { open: item.id === view.opened });
  details.addEventListener("toggle", () => details.append(itemDetails(item, view)), { once: true });
  summary.addEventListener("click", () => view.onOpen(details.open ? "" : item.id));
  return details;
}

// The address holds a browser's filters and its opened item, by name: #flip-items?model=gpt2&item=manner-01-plain

const FILTERS = ["group", "model", "other", "outcome", "text"];

function addressed() {
  const [id, query] = location.hash.slice(1).split(/\?(.*)/s);
  return [document.getElementById(id), new URLSearchParams(query)];
}

async function startBrowser(browser) {
  const { models, items, language } = await unpack(browser.querySelector("script").textContent);
  const form = browser.querySelector("form"), fields = form.elements;
  const [previous, next] = browser.querySelectorAll(".pager button");
  for (const item of items) item.tags = groupsOf(item);
  const tags = [...new Set(items.flatMap((item) => item.tags))];
  tags.sort((a, b) => b.startsWith("maxim:") - a.startsWith("maxim:") || collator.compare(a, b));
  for (const tag of tags) fields.group.add(new Option(tag, tag));
  for (const select of [fields.model, fields.other]) for (const model of models) select.add(new Option(model, model));

  const address = (values) => `#${browser.id}?${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
  function remember(item) {
    const values = Object.fromEntries(FILTERS.map((name) => [name, fields[name].value]));
    history.replaceState(null, "", address({ ...values, disagree: fields.disagree.checked, item }));
  }
  let [matches, start] = [items, 0];
  function show(from, opened) {
    start = from;
    const shown = chosenModels(fields, models), page = matches.slice(start, start + PAGE_SIZE);
    const view = { models, language, shown, opened, onOpen: remember, link: (item) => address({ item: item.id }) };
    browser.querySelector(".items").replaceChildren(...page.map((item) => itemView(item, view)));
    browser.querySelector(".order").textContent = shown.map((at) => models[at]).join("; ");
    const range = matches.length > PAGE_SIZE ? `, showing ${count(start + 1)} to ${count(start + page.length)}` : "";
    browser.querySelector("output").value = `${count(matches.length)} of ${count(items.length)} items${range}`;
    previous.disabled = start === 0;
    next.disabled = start + PAGE_SIZE >= matches.length;
  }
  function filter(opened) {
    matches = items.filter(matcher(fields, models));
    const place = Math.max(matches.findIndex((item) => item.id === opened), 0);
    show(place - (place % PAGE_SIZE), opened);
  }
  form.addEventListener("input", () => { filter(); remember(); });
  previous.addEventListener("click", () => show(start - PAGE_SIZE));
  next.addEventListener("click", () => show(start + PAGE_SIZE));
  filter();
  return (query) => {
    for (const name of FILTERS) fields[name].value = query.get(name) ?? "";
    for (const select of form.querySelectorAll("select")) select.selectedIndex = Math.max(select.selectedIndex, 0);
    fields.disagree.checked = query.has("disagree");
    filter(query.get("item"));
  };
}

const started = (browser) => (browser.restore ??= startBrowser(browser));

async function followAddress() {
  const [target, query] = addressed();
  if (!target?.classList.contains("browser")) return;
  target.open = true;
  (await started(target))(query);
  (target.querySelector(".item[open]") ?? target).scrollIntoView();
}

for (const browser of document.querySelectorAll(".browser")) {
  browser.querySelector("form").addEventListener("submit", (event) => event.preventDefault());
  browser.addEventListener("toggle", () => started(browser));
}
addEventListener("hashchange", followAddress);
followAddress();
