// Keeps the panel of failing rows in step with the address.

const ROWS_AT_A_TIME = 50;
const byId = (id) => document.getElementById(id);
const panel = byId("panel");
const pageTitle = document.title;
let notYetListed = [];

function showAddress() {
  const view = currentView();
  document.title = pageTitle;
  if (!view) return panel.close();
  if (!panel.open) panel.showModal();
  const hadFocus = document.activeElement;
  byId("search").value = view.search ?? "";
  fill(view);
  byId("panel-body").scrollTop = 0;
  // A list of choices keeps the focus, so that the arrow keys can go on through it.
  if (!hadFocus.matches("select")) (panel.querySelector("[aria-current]") ?? byId("panel-title")).focus();
}

function fill(view) {
  const selection = select(view) ?? { groups: [], examples: [], isMissing: true };
  const where = view.segment ? ` in ${view.segment} = ${view.value}` : "";
  const title = `Rows that fail ${view.rule === ANY_RULE ? "any rule" : view.rule}${where}`;
  byId("panel-title").textContent = title;
  document.title = `${title} · ${pageTitle}`;
  byId("rule").value = view.rule;
  byId("place").value = selection.place;

  const isBlocked = selection.examples.some((example) => example.blocked);
  const blocked = "A blocked row failed an earlier blocking rule, so this rule fails it without looking.";
  const notes = selection.rule ? [selection.rule.description, isBlocked && blocked] : ["A row may fail several rules."];
  byId("description").textContent = [...notes, data.examples.length && data.lacks].filter(Boolean).join(" ");
  byId("causes-title").hidden = !selection.groups.length;
  byId("causes-title").textContent = `${plural(selection.total ?? 0, "failing row")}, by ${selection.rule ? "cause" : "rule"}`;
  byId("causes").replaceChildren(...selection.groups.map((group) => groupElement(group, selection.total, { ...view, cause: selection.cause })));

  const search = view.search?.trim() ? searchFor(view.search) : null;
  notYetListed = selection.examples.filter(search?.matches ?? (() => true));
  byId("status").textContent = statusOf(selection, search, notYetListed.length);
  byId("examples").replaceChildren();
  listMore();
}

function statusOf(selection, search, found) {
  if (selection.isMissing) return "This report has no such rule or segment value. The link may be to another night's report.";
  if (data.lacks && !data.examples.length && data.failed) return data.lacks;
  if (!selection.chosen) return "No row fails here.";
  const held = selection.examples.length;
  const rows = plural(selection.chosen, "failing row") + (selection.cause ? " of the chosen cause" : "");
  const isWhole = held === selection.chosen;
  const sample = isWhole ? `all ${rows}` : `a sample of ${count(held)} from ${rows}`;
  // A search must not seem to have read what is not on the page.
  const partial = search?.readsText ? selection.examples.filter(isPartial).length : 0;
  return [
    selection.lacksCause && "No failure here has the chosen cause.",
    !search && `Showing ${held === 1 && isWhole ? `the ${rows}` : sample}.`,
    search && `${count(found)} found in ${partial ? "what the page shows of " : ""}${sample}.`,
    partial && `In ${count(partial)} of them, text that is cut, hidden or left out was not searched.`,
    !isWhole && "The page has no room for all; “evalbatch failures” lists them.",
  ]
    .filter(Boolean)
    .join(" ");
}

function listMore() {
  const namesRule = currentView().rule === ANY_RULE;
  const items = notYetListed.splice(0, ROWS_AT_A_TIME).map((example) => exampleElement(example, namesRule));
  byId("examples").append(...items);
  byId("more").hidden = !notYetListed.length;
  return items[0];
}

function go(changes) {
  location.hash = addressOf({ ...currentView(), ...changes });
}

// Closing is a step in the history too. Setting an empty hash would scroll the page to its top.
function leave() {
  history.pushState(null, "", location.href.split("#")[0]);
  showAddress();
}

byId("rule").append(new Option("Any rule", ANY_RULE), ...data.rules.map((rule) => new Option(rule.name, rule.name)));
byId("place").append(
  new Option("All rows", ALL_ROWS),
  ...data.places.map((place, at) => new Option(`${place.segment} = ${place.value}`, at)),
);

byId("rule").addEventListener("change", (event) => go({ rule: event.target.value, cause: "" }));
byId("place").addEventListener("change", (event) => {
  const place = data.places[event.target.value];
  go({ segment: place?.segment, value: place?.value });
});
byId("search").addEventListener("input", (event) => {
  const view = { ...currentView(), search: event.target.value };
  history.replaceState(null, "", addressOf(view));
  fill(view);
});
byId("more").addEventListener("click", () => Object.assign(listMore(), { tabIndex: -1 }).focus());
byId("close").addEventListener("click", leave);
// A drag that selects text may end on the backdrop, so the press must begin and end there.
let pressed = null;
panel.addEventListener("pointerdown", (event) => (pressed = event.target));
panel.addEventListener("pointerup", (event) => event.target === panel || (pressed = null));
panel.addEventListener("click", () => pressed === panel && leave());
panel.addEventListener("close", () => !panel.open && currentView() && leave()); // by the Escape key
addEventListener("hashchange", showAddress);
showAddress();
