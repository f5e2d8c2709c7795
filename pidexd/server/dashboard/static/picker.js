// The dialog in which a model is searched for and chosen.

import { get } from "./api.js";
import { h, patch, showModal } from "./dom.js";
import { count, modelKey, sentence } from "./format.js";
import { icon } from "./icons.js";
import { button, callout, empty, loading } from "./parts.js";

const PAGE_ROWS = 10;
const dialog = document.getElementById("picker");

let catalogue = null;
let failure = null;
let isLoading = false;
let asking = null;

/** Resolves to {provider, model}, or to null if the dialog is closed without a choice. */
export function pickModel(agent, taken) {
  return new Promise((resolve) => {
    asking = { agent, taken: new Set(taken.map(modelKey)), search: "", active: 0, chosen: null };
    const asked = asking;
    load(false);
    showModal(dialog, () => resolve(asked.chosen));
    dialog.querySelector("input").focus();
  });
}

dialog.onclick = (event) => event.target === dialog && dialog.close();

async function load(refresh) {
  if (isLoading) return draw();
  isLoading = true;
  draw();
  try {
    catalogue = await get("/v1/models", refresh && { refresh });
    catalogue.models.sort((a, b) => b.authenticated - a.authenticated);
    failure = null;
  } catch (error) {
    failure = error;
  }
  isLoading = false;
  draw();
}

function found() {
  const wanted = asking.search.toLowerCase().split(/\s+/);
  return (
    catalogue?.models.filter(({ id }) => wanted.every((word) => id.toLowerCase().includes(word))) ??
    []
  );
}

function whyNot(model) {
  if (!model.authenticated) return sentence(model.auth_reason ?? "not signed in");
  return asking.taken.has(modelKey(model)) ? "Already chosen" : null;
}

function choose(model) {
  if (!model || whyNot(model)) return;
  asking.chosen = { provider: model.provider, model: model.model };
  dialog.close();
}

function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE_ROWS, PageUp: -PAGE_ROWS }[event.key];
  if (!step && event.key !== "Enter") return;
  event.preventDefault();
  const models = found();
  if (!step) return choose(models[asking.active]);
  asking.active = Math.max(0, Math.min(models.length - 1, asking.active + step));
  showActive();
}

function onSearch(event) {
  asking.search = event.target.value;
  asking.active = Math.max(
    0,
    found().findIndex((model) => !whyNot(model)),
  );
  showActive();
}

function showActive() {
  draw();
  document.getElementById(`model-${asking.active}`)?.scrollIntoView({ block: "nearest" });
}

function draw() {
  const models = found();
  const usable = models.filter((model) => model.authenticated).length;
  patch(
    dialog,
    h(
      "header",
      h("h2", { id: "picker-title" }, `Choose a model for ${asking.agent}`),
      h("button.bare", { "aria-label": "Close", onclick: () => dialog.close() }, icon("cross")),
    ),
    h(
      "label.search",
      icon("search"),
      h("input", {
        role: "combobox",
        placeholder: "Search by provider or model",
        "aria-label": "Search models",
        "aria-expanded": true,
        "aria-controls": "models",
        "aria-activedescendant": models.length ? `model-${asking.active}` : null,
        autocomplete: "off",
        spellcheck: "false",
        value: asking.search,
        oninput: onSearch,
        onkeydown: onKey,
      }),
    ),
    failure && callout("bad", "The models cannot be listed", h("p", failure.message)),
    catalogue?.warnings?.map((warning) => callout("warn", sentence(warning))),
    catalogue?.models.length > 0 &&
      !catalogue.models.some((model) => model.authenticated) &&
      callout(
        "warn",
        "No provider is signed in",
        h("p", "Log in to an agent program, or give the daemon an API key. Then refresh."),
      ),
    !catalogue && !failure && loading(),
    catalogue &&
      !models.length &&
      empty("search", catalogue.models.length ? "No model matches" : "No models were found"),
    h(
      ".models",
      { id: "models", role: "listbox", "aria-label": "Models", tabindex: -1 },
      options(models),
    ),
    h(
      "footer",
      h(
        "span",
        { role: "status" },
        catalogue && `${count(models.length, "model")}, ${usable.toLocaleString("en")} ready`,
      ),
      button("Refresh", () => load(true), { icon: "refresh", busy: isLoading }),
    ),
  );
}

function options(models) {
  const providers = Map.groupBy(
    models.keys(),
    (n) => `${models[n].authenticated} ${models[n].provider}`,
  );
  return [...providers].map(([key, indexes]) => {
    const first = models[indexes[0]];
    return h(
      "div",
      { key, role: "group", "aria-label": first.provider },
      h(
        ".provider-heading",
        { "aria-hidden": true },
        h("strong", first.provider),
        first.authenticated
          ? h("span.good", icon("check"), "Ready")
          : h("span.quiet", icon("lock"), "Unavailable"),
      ),
      !first.authenticated && h("p.reason", { "aria-hidden": true }, whyNot(first)),
      indexes.map((n) => option(models[n], n)),
    );
  });
}

function option(model, n) {
  const refusal = whyNot(model);
  return h(
    ".option",
    {
      key: model.id,
      id: `model-${n}`,
      role: "option",
      "aria-label": refusal ? `${model.id}: ${refusal}` : model.id,
      "aria-selected": n === asking.active,
      "aria-disabled": Boolean(refusal),
      "data-note": model.authenticated && refusal,
      title: refusal,
      onclick: () => choose(model),
    },
    model.model,
  );
}
