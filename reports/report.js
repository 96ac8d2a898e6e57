// This script filters, searches and pages the cases. Only one page of them is ever laid out, and all text is set as text.
"use strict";
const PAGE_SIZE = 50;
const ToneS = { failed: "fail", unresolved: "insufficient", passed: "pass" };
const byId = (id) => document.getElementById(id);
const index = JSON.parse(byId("index").textContent);
const clusters = index.clusters.map((ids) => new Set(ids));
const cases = index.cases.map(([id, result, arrived, expected, decisions, tags, request, findings]) => ({
  id, result, arrived, expected, decisions, tags, request,
  findings: findings.map(([gate, finding, why]) => ({ gate, finding, why: index.whys[why] })),
}));
const fullNodes = new Map([...byId("list").children].map((node) => [decodeURIComponent(node.dataset.case), node]));
const controls = ["search", "result", "gate", "tag", "cluster"].map(byId).filter(Boolean);
let matching = cases;
let first = 0;

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function makeBriefNode(entry) {
  const reasons = entry.findings.map((item) => make("li", "", make("b", "", `${item.gate}, ${item.finding}: `), make("span", "text", item.why)));
  const facts = [entry.arrived && `Arrived ${entry.arrived}.`, entry.tags.length && `Tags: ${entry.tags.join(", ")}.`].filter(Boolean);
  const body = make("div", "body", make("ul", "", ...reasons), make("p", "text", entry.request), make("p", "aside", facts.join(" ")));
  body.id = `case-${encodeURIComponent(entry.id)}`;
  return make("details", "case", make("summary", ""), body);
}

function caseNode(entry) {
  if (!entry.node) {
    entry.node = fullNodes.get(entry.id) ?? makeBriefNode(entry);
    const badges = entry.findings.length ? entry.findings.map((item) => [item.finding, item.gate]) : [["passed", "passed"]];
    entry.node.firstElementChild.replaceChildren(
      make("b", "id", entry.id),
      make("span", "marks", ...badges.map(([finding, text]) => make("span", `badge ${ToneS[finding]}`, text))),
      make("span", "decisions", entry.expected && `agreed ${entry.expected}; decided ${entry.decisions.join(" | ") || "nothing"}`),
    );
    const link = make("a", "", "Link to this case");
    link.href = `#case-${encodeURIComponent(entry.id)}`;
    entry.node.lastElementChild.prepend(make("p", "permalink", link));
  }
  return entry.node;
}

function showPage(from) {
  first = from;
  const page = matching.slice(first, first + PAGE_SIZE);
  const figure = (n) => n.toLocaleString("en");
  byId("list").replaceChildren(...page.map(caseNode));
  byId("count").textContent = page.length
    ? `Showing ${figure(first + 1)} to ${figure(first + page.length)} of ${figure(matching.length)}.`
    : "No case matches.";
  byId("pages").hidden = matching.length <= PAGE_SIZE;
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= matching.length;
}

function searchText(entry) {
  entry.text ??= [entry.id, entry.request, entry.expected, ...entry.decisions, ...entry.tags, ...entry.findings.map((item) => item.why)].join(" ").toLowerCase();
  return entry.text;
}

// With a gate chosen, the result is the case's result at that gate. Otherwise it is the case's overall result.
function hasResult(entry, gate, result) {
  if (!gate) return !result || entry.result === result;
  return entry.findings.some((item) => item.gate === gate && (!result || item.finding === result));
}

function applyFilters() {
  const { search, result, gate, tag, cluster } = Object.fromEntries(controls.map((control) => [control.id, control.value]));
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  matching = cases.filter((entry) =>
    hasResult(entry, gate, result) &&
    (!tag || entry.tags.includes(tag)) &&
    (!cluster || clusters[cluster].has(entry.id)) &&
    words.every((word) => searchText(entry).includes(word)));
  showPage(0);
}

function openLinkedCase(hash) {
  let id;
  try {
    id = decodeURIComponent(hash.match(/^#case-(.*)/s)[1]);
  } catch {
    return;
  }
  const entry = cases.find((each) => each.id === id);
  if (!entry) return;
  if (!matching.includes(entry)) {
    for (const control of controls) control.value = "";
    matching = cases;
  }
  showPage(Math.floor(matching.indexOf(entry) / PAGE_SIZE) * PAGE_SIZE);
  entry.node.open = true;
  entry.node.firstElementChild.focus();
  entry.node.scrollIntoView();
}

function turnPage(by) {
  showPage(first + by * PAGE_SIZE);
  byId("list").firstElementChild.firstElementChild.focus();
  byId("cases").scrollIntoView();
}

for (const control of controls) control.addEventListener("input", applyFilters);
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
addEventListener("hashchange", () => openLinkedCase(location.hash));
// A link to the address that is already shown changes no hash.
addEventListener("click", ({ target }) => {
  if (target.hash && target.hash === location.hash) openLinkedCase(target.hash);
});
byId("filters").hidden = false;
applyFilters();
openLinkedCase(location.hash);
