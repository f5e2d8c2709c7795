// Quoted code and diffs.

import { h } from "./dom.js";

const MOST_LINES = 3000;

/** Lines are numbered from `first`, if it is known. */
export function codeBlock(text, first) {
  const lines = text.split("\n").slice(0, MOST_LINES);
  return block(
    lines.map((line, n) => h("span.line", { "data-number": first ? first + n : null }, line, "\n")),
  );
}

export function diffBlock(text) {
  const lines = text.trimEnd().split("\n");
  const left = lines.length - MOST_LINES;
  return block([
    lines
      .slice(0, MOST_LINES)
      .map((line) => h("span.line", { class: diffClass(line) }, line, "\n")),
    left > 0 && h("span.line.hunk", `… ${left} more lines`),
  ]);
}

function diffClass(line) {
  if (/^(diff |index |(---|\+\+\+) "?([ab]|\/dev)\/)/.test(line)) return "file";
  return { "+": "added", "-": "removed", "@": "hunk" }[line[0]];
}

function block(lines) {
  return h("pre.code", lines);
}

/** Text in which `backticks` mark code. */
export function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((part, n) => (n % 2 ? h("code", part) : part));
}
