// A question that must be answered before something is lost or changed.

import { h, patch, showModal } from "./dom.js";
import { sentence } from "./format.js";
import { callout } from "./parts.js";

// The second half of a double tap lands within this time, and must not count as the answer.
const ARMING_MS = 600;

const dialog = document.getElementById("question");
// What was typed but never accepted, by the text of its question.
const typed = new Map();

/**
 * Ask, and call `work` if the user agrees. Resolves, once the dialog has closed, to whether it did.
 * If `work` fails, the dialog stays open with the error. With `field`, the user must give an
 * answer, which `work` is passed; `options` are the answers to choose from.
 */
export function ask({ title, text, agree, refuse, field, options, work, danger = false }) {
  // A field that must be typed into is itself a guard against a double tap.
  const armed = Boolean(field) && !options;
  const form = { armed, busy: false, error: null, agreed: false, open: true };

  async function submit(event) {
    event.preventDefault();
    if (form.busy) return;
    Object.assign(form, { busy: true, error: null });
    draw();
    try {
      await work?.(event.target.elements.answer?.value.trim());
      typed.delete(text);
      form.agreed = true;
      if (form.open) close();
    } catch (error) {
      Object.assign(form, { busy: false, error });
      draw();
    }
  }

  function input() {
    if (options) {
      const choices = options.map((option) => h("option", option));
      return h("select", { name: "answer" }, choices);
    }
    return h("input", {
      name: "answer",
      required: true,
      pattern: ".*\\S.*",
      value: typed.get(text) ?? "",
      oninput: (event) => typed.set(text, event.target.value),
    });
  }

  function draw() {
    if (!form.open) return;
    const disabled = !form.armed;
    const tone = danger ? "danger" : "primary";
    patch(
      dialog,
      h(
        "form",
        { onsubmit: submit },
        h("h2", { id: "question-title", tabindex: -1 }, title),
        h("p", text),
        field && h("label", field, input()),
        form.error && callout("bad", sentence(form.error.message)),
        h(
          ".actions",
          h("button.button", { type: "button", disabled, onclick: close }, refuse),
          h("button.button", { class: tone, disabled, "aria-disabled": form.busy || null }, agree),
        ),
      ),
    );
  }

  dialog.replaceChildren();
  draw();
  const answered = new Promise((resolve) => {
    showModal(dialog, () => {
      form.open = false;
      resolve(form.agreed);
    });
  });
  // On the heading, a second press of the key that opened the dialog does nothing.
  dialog.querySelector(field ? "[name=answer]" : "h2").focus();
  setTimeout(() => {
    form.armed = true;
    draw();
  }, ARMING_MS);
  return answered;
}

function close() {
  dialog.close();
}
