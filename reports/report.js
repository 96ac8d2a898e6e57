// Filters, searches and pages the cases. Only one page of them is ever laid out, and all text is set as text.
"use strict";
const PAGE = 50;
const TONES = { failed: "fail", unresolved: "insufficient", passed: "pass" };
const byId = (id) => document.getElementById(id);
const index = JSON.parse(byId("index").textContent);
const clusters = index.clusters.map((ids) => new Set(ids));
const cases = index.cases.map(([id, result, arrived, expected, decisions, tags, request, found]) => ({
  id, result, arrived, expected, decisions, tags, request,
  found: found.map(([gate, finding, why]) => ({ gate, finding, why: index.whys[why] })),
}));
const inFull = new Map([...byId("list").children].map((node) => [decodeURIComponent(node.dataset.case), node]));
const controls = ["search", "result", "gate", "tag", "cluster"].map(byId).filter(Boolean);
let matching = cases;
let first = 0;

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function inBrief(one) {
  const reasons = one.found.map((f) => make("li", "", make("b", "", `${f.gate}, ${f.finding}: `), make("span", "text", f.why)));
  const facts = [one.arrived && `Arrived ${one.arrived}.`, one.tags.length && `Tags: ${one.tags.join(", ")}.`].filter(Boolean);
  const body = make("div", "body", make("ul", "", ...reasons), make("p", "text", one.request), make("p", "aside", facts.join(" ")));
  body.id = `case-${encodeURIComponent(one.id)}`;
  return make("details", "case", make("summary", ""), body);
}

function nodeOf(one) {
  if (!one.node) {
    one.node = inFull.get(one.id) ?? inBrief(one);
    const badges = one.found.length ? one.found.map((f) => [f.finding, f.gate]) : [["passed", "passed"]];
    one.node.firstElementChild.replaceChildren(
      make("b", "id", one.id),
      make("span", "marks", ...badges.map(([finding, text]) => make("span", `badge ${TONES[finding]}`, text))),
      make("span", "decisions", one.expected && `agreed ${one.expected}; decided ${one.decisions.join(" | ") || "nothing"}`),
    );
    const link = make("a", "", "Link to this case");
    link.href = `#case-${encodeURIComponent(one.id)}`;
    one.node.lastElementChild.prepend(make("p", "permalink", link));
  }
  return one.node;
}

function show(from) {
  first = from;
  const page = matching.slice(first, first + PAGE);
  const figure = (n) => n.toLocaleString("en");
  byId("list").replaceChildren(...page.map(nodeOf));
  byId("count").textContent = page.length
    ? `Showing ${figure(first + 1)} to ${figure(first + page.length)} of ${figure(matching.length)}.`
    : "No case matches.";
  byId("pages").hidden = matching.length <= PAGE;
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE >= matching.length;
}

function textOf(one) {
  one.text ??= [one.id, one.request, one.expected, ...one.decisions, ...one.tags, ...one.found.map((f) => f.why)].join(" ").toLowerCase();
  return one.text;
}

function filter() {
  const { search, result, gate, tag, cluster } = Object.fromEntries(controls.map((control) => [control.id, control.value]));
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  matching = cases.filter((one) =>
    (gate ? one.found.some((f) => f.gate === gate && (!result || f.finding === result)) : !result || one.result === result) &&
    (!tag || one.tags.includes(tag)) &&
    (!cluster || clusters[cluster].has(one.id)) &&
    words.every((word) => textOf(one).includes(word)));
  show(0);
}

function follow(hash) {
  let id;
  try {
    id = decodeURIComponent(hash.match(/^#case-(.*)/s)[1]);
  } catch {
    return;
  }
  const one = cases.find((each) => each.id === id);
  if (!one) return;
  if (!matching.includes(one)) {
    for (const control of controls) control.value = "";
    matching = cases;
  }
  show(Math.floor(matching.indexOf(one) / PAGE) * PAGE);
  one.node.open = true;
  one.node.firstElementChild.focus();
  one.node.scrollIntoView();
}

function turn(by) {
  show(first + by * PAGE);
  byId("list").firstElementChild.firstElementChild.focus();
  byId("cases").scrollIntoView();
}

for (const control of controls) control.addEventListener("input", filter);
byId("previous").addEventListener("click", () => turn(-1));
byId("next").addEventListener("click", () => turn(1));
addEventListener("hashchange", () => follow(location.hash));
// A link to the address that is already shown changes no hash.
addEventListener("click", ({ target }) => target.hash && target.hash === location.hash && follow(target.hash));
byId("filters").hidden = false;
filter();
follow(location.hash);
