// The Markdown that chat replies use, as elements. HTML stays text, and an image is only a link.

import { h } from "./dom.js";

const MAX_CHARACTERS = 200_000;
const FENCE = /^\s*```/;
const ITEM = /^\s*(?:[-*+]|(\d{1,9})[.)])\s+/;
const HEADING = /^#{1,6}\s+/;
const ROW = /^\s*\|/;
const QUOTE = /^>\s?/;
// Every repetition is bounded, so that no text can make matching slow.
const INLINE = new RegExp(
  [
    /`(?<code>[^`\n]{1,500})`/,
    /\*\*(?<strong>[^*\n]{1,500})\*\*/,
    /(?<![\w*])\*(?<em>[^*\s][^*\n]{0,300})\*(?!\w)/,
    /!?\[(?<label>[^[\]\n]{0,300})\]\((?<url>https?:\/\/[^\s()]{1,2000})\)/,
    /\[(?<cited>\d{1,4})\]/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

/** `citations` are the sources that `[n]` may refer to. */
export function markdown(text, citations = []) {
  if (text.length > MAX_CHARACTERS) return h(".prose", h("p", text));
  const lines = text.split(/\r?\n/);
  const inline = (line) => spans(line, citations);
  const blocks = [];
  let at = 0;
  const takeWhile = (test) => {
    const from = at;
    while (at < lines.length && test(lines[at])) at++;
    return lines.slice(from, at);
  };
  const matching = (pattern) => takeWhile((line) => pattern.test(line));

  while (at < lines.length) {
    const line = lines[at];
    if (!line.trim()) {
      at++;
    } else if (FENCE.test(line)) {
      at++;
      blocks.push(h("pre", takeWhile((each) => !FENCE.test(each)).join("\n")));
      at++;
    } else if (HEADING.test(line)) {
      blocks.push(h("h3", inline(lines[at++].replace(HEADING, ""))));
    } else if (ITEM.test(line)) {
      const start = line.match(ITEM)[1];
      const items = matching(ITEM).map((each) => h("li", inline(each.replace(ITEM, ""))));
      blocks.push(h(start ? "ol" : "ul", { start }, items));
    } else if (ROW.test(line)) {
      blocks.push(grid(matching(ROW), inline));
    } else if (QUOTE.test(line)) {
      blocks.push(
        h(
          "blockquote",
          inline(
            matching(QUOTE)
              .map((each) => each.replace(QUOTE, ""))
              .join("\n"),
          ),
        ),
      );
    } else {
      const plain = (each) =>
        each.trim() && ![FENCE, HEADING, ITEM, ROW, QUOTE].some((p) => p.test(each));
      blocks.push(h("p", inline(takeWhile(plain).join("\n"))));
    }
  }
  return h(".prose", blocks);
}

function grid(lines, inline) {
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split("|");
  const rows = lines.filter((line) => /[^\s|:-]/.test(line)).map(cells);
  return h(
    "table",
    rows.map((row, index) =>
      h(
        "tr",
        row.map((cell) => h(index ? "td" : "th", inline(cell.trim()))),
      ),
    ),
  );
}

function spans(text, citations) {
  const parts = [];
  let from = 0;
  for (const found of text.matchAll(INLINE)) {
    parts.push(text.slice(from, found.index), span(found, citations));
    from = found.index + found[0].length;
  }
  return [...parts, text.slice(from)];
}

function span(found, citations) {
  const { code, strong, em, label, url, cited } = found.groups;
  if (code) return h("code", code);
  if (strong) return h("strong", spans(strong, citations));
  if (em) return h("em", em);
  if (url)
    return h(
      "a",
      { href: url, title: url, target: "_blank", rel: "noopener noreferrer" },
      label || url,
    );
  const source = citations.find((each) => each.number === Number(cited));
  return source ? h("span.cite", { title: source.title }, cited) : found[0];
}
