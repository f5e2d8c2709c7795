// A question that must be answered before something is lost or changed.

import { h, patch } from "./dom.js";

// The second half of a double tap lands within this time, and must not count as the answer.
const ARMING_MS = 600;

const dialog = document.getElementById("question");

/**
 * Resolves to null unless the user agrees. With `field`, the user must type an answer, which it
 * then resolves to.
 */
export function ask({ title, text, agree, refuse, field, danger = false }) {
  let answer = null;
  let armed = Boolean(field);

  function submit(event) {
    event.preventDefault();
    answer = field ? event.target.elements.answer.value.trim() : true;
    dialog.close();
  }

  function draw() {
    const input = h("input", { name: "answer", required: true, pattern: ".*\\S.*" });
    patch(
      dialog,
      h(
        "form",
        { onsubmit: submit },
        h("h2", { id: "question-title", tabindex: -1 }, title),
        h("p", text),
        field && h("label", field, input),
        h(
          ".actions",
          h("button.button", { type: "button", disabled: !armed, onclick: close }, refuse),
          h("button.button", { class: danger ? "danger" : "primary", disabled: !armed }, agree),
        ),
      ),
    );
  }

  dialog.replaceChildren();
  draw();
  dialog.showModal();
  // On the heading, a key that is still held down presses nothing.
  dialog.querySelector(field ? "input" : "h2").focus();
  const arming = setTimeout(() => {
    armed = true;
    draw();
  }, ARMING_MS);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      clearTimeout(arming);
      resolve(answer);
    };
  });
}

function close() {
  dialog.close();
}
