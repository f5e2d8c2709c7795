// Quoted code and diffs.

import { h } from "./dom.js";

const MOST_LINES = 3000;

/** Lines are numbered from `first`, if it is known, and those from `from` to `to` are marked. */
export function codeBlock(text, { first, from, to } = {}) {
  const lines = text.split("\n").slice(0, MOST_LINES);
  return block(
    lines.map((line, n) => {
      const number = first ? first + n : null;
      const cited = number && number >= from && number <= to;
      return h("span.line", { "data-number": number, class: cited && "cited" }, line, "\n");
    }),
  );
}

export function diffBlock(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  const classOf = diffClasses();
  const left = lines.length - MOST_LINES;
  return block([
    lines
      .slice(0, MOST_LINES)
      .map((line) => h("span.line", { class: classOf(line) }, line, "\n")),
    left > 0 && h("span.line.hunk", `… ${left} more lines`),
  ]);
}

/** Only a hunk's counts tell a removed line "-- a/x" from the header of the next file. */
function diffClasses() {
  let [before, after] = [0, 0];
  return (line) => {
    const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(line);
    if (hunk) {
      [before, after] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
      return "hunk";
    }
    const inHunk = before > 0 || after > 0;
    if (line.startsWith("diff ") || (!inHunk && /^(index|---|\+\+\+) /.test(line))) return "file";
    if (!/^[+\\]/.test(line)) before--;
    if (!/^[-\\]/.test(line)) after--;
    return { "+": "added", "-": "removed" }[line[0]];
  };
}

function block(lines) {
  return h("pre.code", lines);
}

/** Text in which `backticks` mark code. */
export function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((part, n) => (n % 2 ? h("code", part) : part));
}
