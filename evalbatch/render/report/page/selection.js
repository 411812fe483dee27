// Which failures a view stands for. Counts are of the whole run, and examples are those drawn from it.

const data = JSON.parse(document.getElementById("data").textContent);
const ALL_ROWS = -1;
const OTHER = 0; // the causes, or the variants, that are too rare to list

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const mostFirst = (one, other) => other.failures - one.failures;

// Null if the address names something that this page does not have.
function select(view) {
  const position = data.rules.findIndex((rule) => rule.name === view.rule);
  const place = data.places.findIndex((each) => each.segment === view.segment && each.value === view.value);
  if ((position < 0 && view.rule !== ANY_RULE) || (place < 0 && view.segment)) return null;
  const inPlace = data.examples.filter((example) => place === ALL_ROWS || example.places.includes(place));
  const selection = position < 0 ? ofAnyRule(place, inPlace) : ofRule(position, place, inPlace, view.cause);
  return { ...selection, place, rule: data.rules[position] };
}

function countsIn(rule, place) {
  return rule.counts
    .filter((count) => count[2] === place)
    .map(([cause, variant, , failures]) => ({ cause, variant, failures }));
}

function ofAnyRule(place, examples) {
  const failuresOf = (rule) => sum(countsIn(rule, place).map((count) => count.failures));
  const groups = data.rules.map((rule) => ({ label: rule.name, failures: failuresOf(rule), view: { rule: rule.name } }));
  groups.push({ label: data.unchecked.labels[1], failures: failuresOf(data.unchecked) });

  // A row is listed once, under a rule that looked at it if there is one.
  const byRow = new Map();
  for (const example of examples) {
    if (!byRow.has(example.row) || byRow.get(example.row).blocked) byRow.set(example.row, example);
  }
  const total = place === ALL_ROWS ? data.failed : data.places[place].failed;
  return {
    groups: groups.filter((group) => group.failures).sort(mostFirst),
    total,
    chosen: total,
    examples: [...byRow.values()].sort((one, other) => one.row - other.row),
  };
}

function ofRule(position, place, examples, chosenCause) {
  const rule = data.rules[position];
  const counts = countsIn(rule, place).sort(mostFirst);
  const groups = [...new Set(counts.map((count) => count.cause))].map((cause) => causeGroup(rule, cause, counts));
  groups.sort((one, other) => (one.cause === OTHER) - (other.cause === OTHER) || mostFirst(one, other));

  // A cause that was chosen in another segment value may not occur in this one, and must not hide those that do.
  const hasCause = ({ cause, variant }) => [`${cause}`, `${cause}.${variant}`].includes(chosenCause);
  const occurs = counts.some(hasCause);
  const isChosen = (failure) => !occurs || hasCause(failure);
  const causeRank = (example) => groups.findIndex((group) => group.cause === example.cause);
  const variantRank = ({ cause, variant }) => counts.findIndex((each) => each.cause === cause && each.variant === variant);
  return {
    groups,
    cause: occurs ? chosenCause : "",
    lacksCause: Boolean(chosenCause) && !occurs,
    total: sum(counts.map((count) => count.failures)),
    chosen: sum(counts.filter(isChosen).map((count) => count.failures)),
    examples: examples
      .filter((example) => example.rule === position && isChosen(example))
      .sort((a, b) => causeRank(a) - causeRank(b) || variantRank(a) - variantRank(b) || a.row - b.row),
  };
}

function causeGroup(rule, cause, counts) {
  const own = counts.filter((count) => count.cause === cause);
  const failures = sum(own.map((count) => count.failures));
  const variants = own
    .map((count) => ({ key: `${cause}.${count.variant}`, failures: count.failures }))
    .filter(({ key }) => key in rule.labels)
    .map(({ key, failures }) => ({ label: rule.labels[key], failures, view: { cause: key } }));
  const group = { cause, failures, label: rule.labels[cause] ?? "Rarer causes", view: { cause: `${cause}` }, variants };
  // A cause whose failures all found the same needs only one line.
  const [first] = variants;
  if (first?.failures === failures) return { ...group, label: first.label, alias: first.view.cause, variants: [] };
  for (const variant of variants) variant.label = variant.label.replace(`${group.label}, with “`, "with “");
  return group;
}

const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ").trim();
const blockText = (block) => (block.text ?? []).map((piece) => (typeof piece === "number" ? "…" : piece)).join("");

// "customer = c1" or "customer=c1" means that value exactly, and so does not find c10.
function searchFor(query) {
  const [, name, value] = folded(query).match(/^([^=]+?) ?==? ?(.+)$/) ?? [];
  const valueIn = (example) => namedValues(example).find(([own]) => folded(own) === name)?.[1];
  if (name && data.examples.some(valueIn)) {
    const spellings = [value, value.replace(/^(["'])(.*)\1$/, "$2")];
    return { matches: (example) => spellings.includes(folded(valueIn(example) ?? "")) };
  }
  return { readsText: true, matches: (example) => folded(searchableText(example)).includes(folded(query)) };
}

function namedValues(example) {
  return [
    ...data.segments.map((name, at) => [name, example.segments[at]]),
    ["case", example.case ?? example.id],
    ["id", example.id],
    ...example.blocks.filter((block) => block.text).map((block) => [block.label, blockText(block)]),
  ];
}

function searchableText(example) {
  return [example.source, example.reason, ...namedValues(example).map(([, value]) => value)].join(" | ");
}

// Whether the page lacks some of the row's text.
function isPartial(example) {
  const isCut = (block) => block.note || block.text.some((piece) => typeof piece === "number" || /hidden\]/.test(piece));
  return data.lacks || !example.blocks.length || example.blocks.some(isCut);
}
