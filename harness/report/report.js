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

  const key = (row) => row.cells[header.cellIndex].dataset.key ?? row.cells[header.cellIndex].textContent;
  const order = figures ? (a, b) => parseFloat(a) - parseFloat(b) : collator.compare;
  const rows = [...table.tBodies[0].rows].map((row) => [key(row), row]);
  rows.sort(([a], [b]) => (a === "") - (b === "") || (ascending ? order(a, b) : order(b, a))); // blanks go last
  table.tBodies[0].append(...rows.map(([, row]) => row));
}

for (const button of document.querySelectorAll(".sortable th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}

// The item browser. item_browser.py describes the data.

const OUTCOMES = {
  right: ([score]) => score === 1,
  mixed: ([score]) => score > 0 && score < 1,
  wrong: ([score]) => score === 0,
  literal: ([, choice], item) => item.gold_name !== "literal" && choice.split(" / ").includes("literal"),
  unanswered: ([, choice, , , replies]) => choice.includes("no answer") || replies.some((reply) => reply[2] !== "ok"),
};

async function unpack(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const groupsOf = (item) => Object.entries(item.groups).flatMap(([name, values]) => values.map((v) => `${name}: ${v}`));

function searchText(item) {
  const replies = item.answers.flatMap((answer) => answer?.[4].map(([text]) => text) ?? []);
  return [item.id, item.text, ...item.options, ...replies].join("\n").toLowerCase();
}

function matcher(fields) {
  const [group, model, outcome] = [fields.group.value, fields.model.value, OUTCOMES[fields.outcome.value]];
  const text = fields.text.value.trim().toLowerCase();
  const disagree = fields.disagree.checked;
  return (item) => {
    if (group && !item.tags.includes(group)) return false;
    if (text && !(item.search ??= searchText(item)).includes(text)) return false;
    if (disagree) {
      const scores = item.answers.filter(Boolean).map(([score]) => score);
      if (Math.max(...scores) - Math.min(...scores) < DISAGREEMENT - 1e-3) return false;
    }
    if (!outcome) return true;
    const fits = (answer) => answer && outcome(answer, item);
    if (model === "every") return item.answers.every(fits);
    return model === "any" ? item.answers.some(fits) : fits(item.answers[model]);
  };
}

function replyView([text, option, status, reasoning]) {
  const reading = status !== "ok" ? status.replace("_", " ") : option === null ? "a tie" : `read as option ${option + 1}`;
  const view = element("li", "", element("span", "reply", text), element("span", "muted", reading));
  if (reasoning) view.append(element("details", "", element("summary", "", "reasoning"), element("p", "reply", reasoning)));
  return view;
}

function answerRow(item, model, [score, choice, chosen, probabilities]) {
  const shares = probabilities.length ? probabilities : chosen;
  const cells = item.options.map((_, index) => {
    const cell = element("td", "figure share", shares.length ? percent(shares[index]) : "");
    cell.style.setProperty("--share", shares[index] ?? 0);
    return cell;
  });
  const measure = probabilities.length ? "probability" : chosen.length ? "times chosen" : "no records";
  const rest = [element("td", "muted", measure), element("td", "figure", score === null ? "" : percent(score)), element("td", "", choice)];
  return element("tr", "", element("td", "name", model), ...cells, ...rest);
}

function itemDetails(item, models) {
  const gold = (index) => (index === item.gold ? "gold" : "");
  const options = item.options.map((text, index) => element("li", gold(index), text, gold(index) && " ✓"));
  const numbers = item.options.map((_, index) => element("th", `figure ${gold(index)}`, index + 1));
  const rest = [element("th", "", "% by option"), element("th", "figure", "score %"), element("th", "", "main choice")];
  const header = element("thead", "", element("tr", "", element("th", "", "model"), ...numbers, ...rest));
  const answers = item.answers.flatMap((answer, at) => (answer ? [[models[at], answer]] : []));
  const rows = answers.map(([model, answer]) => answerRow(item, model, answer));
  const replies = answers.flatMap(([model, [, , , , said]]) =>
    said.length ? [element("h4", "", `${model} replied`), element("ul", "replies", ...said.map(replyView))] : [],
  );
  return element(
    "div",
    "opened",
    element("p", "notes", [...item.tags, ...(item.control ? ["control item"] : [])].join(" · ")),
    element("p", "passage", item.text),
    element("ol", "options", ...options),
    element("div", "scroll", element("table", "answers", header, element("tbody", "", ...rows))),
    ...replies,
  );
}

function itemView(item, models) {
  const marks = item.answers.map((answer, at) => {
    const outcome = answer ? ["right", "mixed", "wrong"].find((name) => OUTCOMES[name](answer)) : "missing";
    const mark = element("i", `mark ${outcome}`);
    mark.title = `${models[at]}: ${answer && answer[0] !== null ? `${percent(answer[0])}%` : "not scored"}`;
    return mark;
  });
  const summary = element("summary", "", element("span", "id", item.id), element("span", "preview", item.text));
  summary.append(element("span", "marks", ...marks));
  const view = element("details", "item", summary);
  view.addEventListener("toggle", () => view.append(itemDetails(item, models)), { once: true });
  return view;
}

async function startBrowser(browser) {
  const { models, items } = await unpack(browser.querySelector("script").textContent);
  const form = browser.querySelector("form");
  const [previous, next] = browser.querySelectorAll(".pager button");
  for (const item of items) item.tags = groupsOf(item);
  const tags = [...new Set(items.flatMap((item) => item.tags))];
  tags.sort((a, b) => b.startsWith("maxim:") - a.startsWith("maxim:") || collator.compare(a, b));
  for (const tag of tags) form.elements.group.add(new Option(tag, tag));
  models.forEach((model, index) => form.elements.model.add(new Option(model, index)));

  let [matches, start] = [items, 0];
  function show(from) {
    start = from;
    const page = matches.slice(start, start + PAGE_SIZE);
    browser.querySelector(".items").replaceChildren(...page.map((item) => itemView(item, models)));
    const range = matches.length > PAGE_SIZE ? `, showing ${count(start + 1)} to ${count(start + page.length)}` : "";
    browser.querySelector("output").value = `${count(matches.length)} of ${count(items.length)} items${range}`;
    previous.disabled = start === 0;
    next.disabled = start + PAGE_SIZE >= matches.length;
  }
  function filter() {
    matches = items.filter(matcher(form.elements));
    show(0);
  }
  form.addEventListener("input", filter);
  previous.addEventListener("click", () => show(start - PAGE_SIZE));
  next.addEventListener("click", () => show(start + PAGE_SIZE));
  filter();
}

for (const browser of document.querySelectorAll(".browser")) {
  browser.querySelector("form").addEventListener("submit", (event) => event.preventDefault());
  browser.addEventListener("toggle", () => startBrowser(browser), { once: true });
}
