# A docs assistant must be brief, link and cite only what it retrieved, and use the agreed tags. The replies are invented.
name: answers
input:
  path: replies.jsonl
  columns: {given_links: "retrieved[*].url"}
segments: [topic]
rules:
  - {name: short, check: length, max: 499}
  - {name: linked, check: links}
  - {name: grounded, check: links, min: 0, allowed: {column: given_links}}
  - {name: tagged, check: xml, tags: [answer]}
  - {name: cited, check: citations, sources: 2}
