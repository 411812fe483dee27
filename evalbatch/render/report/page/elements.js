// Builds the panel's elements. Replies are strangers' text, so they reach the page only as text nodes.

const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// A cause, or under "any rule" a rule, with its share of the failures. Choosing it again lifts the choice.
function groupElement(group, total, view) {
  const isChosen = Boolean(view.cause) && [group.view?.cause, group.alias].includes(view.cause);
  const share = element("span", { className: "share" }, element("i"));
  share.firstChild.style.width = `${(100 * group.failures) / total}%`;
  const line = element(
    group.view ? "a" : "span",
    { className: "group" },
    element("b", {}, count(group.failures)),
    share,
    element("span", { className: "label" }, ...isolated(group.label)),
  );
  if (group.view) line.href = addressOf({ ...view, ...(isChosen ? { cause: "" } : group.view) });
  if (isChosen) line.setAttribute("aria-current", "true");
  const variants = (group.variants ?? []).map((variant) => groupElement(variant, total, view));
  return element("li", {}, line, variants.length && element("ul", {}, ...variants));
}

// A quotation from right to left must not reorder the sentence around it.
function isolated(sentence) {
  return sentence.split(/(?<=["“])([^"“”]+)(?=["”])/).map((part, at) => (at % 2 && isRightToLeft(part) ? element("bdi", {}, part) : part));
}

function exampleElement(example, namesRule) {
  const segments = example.segments.map((value, at) => `${data.segments[at]} = ${value}`);
  const source = example.source !== example.id && example.source;
  const facts = [example.case && `case = ${example.case}`, ...segments, source].filter(Boolean);
  const rule = namesRule && data.rules[example.rule]?.name;
  return element(
    "li",
    { className: "card" },
    element(
      "p",
      { className: "facts" },
      element("bdi", { className: "id" }, example.id),
      ...facts.map((fact) => element("bdi", { className: "quiet" }, fact)),
    ),
    element("p", { className: "reason" }, rule && element("b", {}, `${rule}: `), ...isolated(example.reason ?? "")),
    ...example.blocks.map(blockElement),
    example.also.length && !example.blocked && element("p", { className: "quiet" }, `Also fails ${example.also.join(", ")}.`),
  );
}

function blockElement(block) {
  if (block.note) return element("p", { className: "note quiet" }, block.note);
  const plain = block.text.filter((piece) => typeof piece !== "number").join("");
  const isJson = /^\s*(```\w*\s*)?[{[]\s*["{[]/.test(plain) || /^\S+ \{"/.test(plain);
  const text = element("div", { className: isJson ? "text code" : "text" }, ...block.text.map(pieceElement));
  text.dir = !isJson && isRightToLeft(plain) ? "rtl" : "ltr";
  if (!block.text.length) text.append(element("span", { className: "cut" }, "empty"));
  const label = element("span", { className: "quiet" }, block.label);
  return element("div", { className: ["block", block.failing && "failing", block.errored && "errored"].filter(Boolean).join(" ") }, label, text);
}

function pieceElement(piece) {
  if (typeof piece === "number") return element("span", { className: "cut", dir: "ltr" }, `${count(piece)} characters cut`);
  return Array.isArray(piece) ? element("mark", {}, piece[0]) : element("span", {}, ...isolated(piece));
}

// By most of its letters, since an Arabic reply may well begin with a Latin name.
function isRightToLeft(text) {
  const rightToLeft = text.match(/[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/gu) ?? [];
  return rightToLeft.length * 2 > (text.match(/\p{L}/gu) ?? []).length;
}
