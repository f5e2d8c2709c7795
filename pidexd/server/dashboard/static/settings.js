// The Settings view: the subsystem's status, and a container for each agent.

import { h } from "./dom.js";
import { draft } from "./draft.js";
import { count, modelName, sentence } from "./format.js";
import { configErrors, forgetTest, healthOf, laneActions, warningNote } from "./health.js";
import { icon } from "./icons.js";
import { laneListView } from "./lane-list.js";
import { laneHealth } from "./outcomes.js";
import { button, callout, facts, pill } from "./parts.js";
import { pickModel } from "./picker.js";
import { ask } from "./question.js";
import { action, link, notify } from "./screen.js";
import { clearLane, store } from "./store.js";

const AGENTS = {
  "pidex-critic": "Second opinions on a plan, before any code is written.",
  "pidex-code-reviewer": "Second opinions on the change, once it is implemented.",
};
const EFFORTS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];
const FIELDS = {
  enabled: "Switch",
  effort: "Effort",
  timeout_seconds: "Time limit",
  notify_on_unavailable: "Telegram alerts",
};
const SOURCES = {
  local: "Local file",
  "public-default": "Default; a save makes a local file",
  environment: "Environment",
};

// The agents whose time limit, as it is typed now, is no number of seconds.
const badLimits = new Set();

function readOnly() {
  return store.status.config_source === "environment";
}

export function settingsView() {
  const isListed = store.status.config_source === "settings";
  if (isListed || !store.overview.uses_pidex) return laneListView();
  const config = draft.config;
  return h(
    "form.page.settings",
    { onsubmit: action(save), novalidate: true },
    h(
      "header.page-heading",
      h(
        "div",
        h("h1", "Parallel Agents"),
        h("p", "Choose which models review beside your pipeline’s own reviewers."),
      ),
    ),
    readOnly() &&
      callout(
        "busy",
        "These settings are read-only",
        h(
          "p",
          h("code", "PIDEX_PARALLEL_AGENTS_CONFIG"),
          " names the config. Edit that file, or start the daemon without the variable.",
        ),
      ),
    configErrors(!readOnly() && h("p", "Mend the file in an editor; this page follows it.")),
    statusCard(config),
    h(
      ".agents",
      Object.keys(AGENTS).map((name) => agentCard(name, config)),
    ),
    !readOnly() && saveBar(),
  );
}

async function save(event) {
  event.preventDefault();
  const invalid = event.target.querySelector("input:invalid");
  if (invalid) return invalid.focus();
  if (draft.saving || draft.conflicted || !draft.dirty || !store.status.ok) return;
  if (await draft.save()) notify("Saved. The next run uses these settings.");
}

async function replaceBrokenFile() {
  const lanes = Object.values(draft.config.agents).flatMap((agent) => agent.provider_models);
  const agreed = await ask({
    title: "Replace the broken config?",
    text:
      `The new config holds only what this form shows: ${count(lanes.length, "lane")}. ` +
      `The broken one is kept in its folder, as a backup.`,
    agree: "Replace it, and keep a backup",
    refuse: "Leave it",
    danger: true,
  });
  if (agreed && (await draft.save())) notify("Replaced. The broken file is kept as a backup.");
}

function toggle(label, checked, change) {
  return h("input.switch", {
    type: "checkbox",
    role: "switch",
    "aria-label": label,
    checked,
    disabled: readOnly(),
    onchange: action((event) => change(event.target.checked)),
  });
}

/** What holds for the daemon, which is the saved state. */
function mainState(config) {
  const { ok, enabled } = store.status;
  if (!ok) return { tone: "bad", label: "Config error" };
  const label = enabled ? "Enabled" : "Disabled";
  if (enabled !== config.enabled) return { tone: "warn", label: `${label} until you save` };
  return { tone: enabled ? "good" : "quiet", label };
}

function statusCard(config) {
  const { ok, enabled, agents, warnings, config_path: path, config_source: source } = store.status;
  const active = agents
    .filter((agent) => ok && enabled && agent.enabled)
    .flatMap((agent) => agent.provider_models.filter((model) => model.enabled));
  const warned = [...new Set(warnings.map((warning) => warning.lane))];
  async function clearAll() {
    for (const lane of warned) await clearLane(lane);
  }
  return h(
    "section.card.status",
    { "aria-label": "Global status" },
    h(
      "header",
      h(
        "div",
        h("h2", "Global status", pill(mainState(config))),
        h("p", "The main switch. While it is off, no configured lane runs."),
      ),
      toggle("Enable parallel agents", config.enabled, (on) => draft.set(["enabled"], on)),
    ),
    facts("summary", {
      "Active lanes": active.length,
      Warnings: warned.length
        ? [
            h("a", { href: link("lanes") }, count(warned.length, "lane")),
            button("Clear all", clearAll, { "aria-label": "Clear all warnings" }),
          ]
        : "None",
      Config: [SOURCES[source], h("span.path", path)],
    }),
  );
}

async function pick(agent, taken) {
  draft.held = true;
  const chosen = await pickModel(agent, taken);
  draft.held = false;
  return chosen;
}

function agentCard(name, config) {
  const agent = config.agents[name];
  const set = (field, value) => draft.set(["agents", name, field], value);
  const models = agent.provider_models;
  const free = config.max_provider_models_per_agent - models.length;
  const setModels = (changed) => set("provider_models", changed);
  async function add() {
    const chosen = await pick(name, models);
    if (chosen) setModels([...models, { ...chosen, effort: "medium", enabled: true }]);
  }
  return h(
    "section.card.agent",
    { key: name, "aria-label": name },
    h(
      "header",
      h("div", h("h2", name, pill({ tone: "quiet", label: agent.trigger })), h("p", AGENTS[name])),
      toggle(`Enable ${name}`, agent.enabled, (on) => set("enabled", on)),
    ),
    h(
      ".pairs",
      models.map((_, index) => pairRow(name, models, index, setModels)),
      free > 0 &&
        h(
          "button.add-pair",
          { type: "button", key: "add", onclick: action(add), disabled: readOnly() },
          h("strong", icon("plus"), models.length ? "Add a second model" : "Add a model"),
          h(
            "span",
            models.length
              ? "Both review at once, and their findings are merged."
              : "Up to two review side by side.",
          ),
        ),
      idleReason(config, agent),
    ),
    h(
      "footer",
      h(
        "label",
        "Time limit",
        h("input.number", {
          type: "number",
          min: 0.01,
          max: 999_999_999,
          step: "any",
          required: true,
          value: agent.timeout_seconds,
          disabled: readOnly(),
          "aria-invalid": badLimits.has(name),
          oninput: action(({ target }) => {
            if (target.validity.valid) set("timeout_seconds", target.valueAsNumber);
          }),
          after: (input) => badLimits[input.validity.valid ? "delete" : "add"](name),
        }),
        h("span.unit", "seconds"),
      ),
      badLimits.has(name) &&
        h("p.field-error", { role: "alert" }, "Time limit must be a number of seconds above 0."),
      h(
        "label",
        "Telegram alerts",
        toggle(null, agent.notify_on_unavailable, (on) => set("notify_on_unavailable", on)),
      ),
    ),
  );
}

function idleReason(config, agent) {
  if (!agent.provider_models.length || (config.enabled && agent.enabled)) return null;
  return h(
    "p.idle",
    icon("info"),
    `These lanes do not run while ${agent.enabled ? "the main switch" : "this agent"} is off.`,
  );
}

function pairRow(agent, models, index, setModels) {
  const pair = models[index];
  const name = modelName(pair);
  const health = healthOf(`${agent}:${pair.provider}:${pair.model}`);
  function change(fields) {
    forgetTest(health.lane_id);
    setModels(models.with(index, { ...pair, ...fields }));
  }
  async function replace() {
    const chosen = await pick(agent, models.toSpliced(index, 1));
    if (chosen) change(chosen);
  }
  return h(
    ".pair",
    { key: index, role: "group", "aria-label": name },
    h(
      ".pair-fields",
      h(
        ".field.model",
        h("span", `Model ${index + 1}`),
        h(
          "button.choice",
          {
            type: "button",
            onclick: action(replace),
            disabled: readOnly(),
            "aria-haspopup": "dialog",
            "aria-label": `Change ${name}`,
            title: name,
          },
          h("span", h("span.provider", `${pair.provider}/`), pair.model),
          icon("down"),
        ),
      ),
      h(
        "label.field",
        h("span", "Effort"),
        h(
          "span.select",
          h(
            "select",
            {
              value: pair.effort,
              disabled: readOnly(),
              onchange: action(({ target }) => change({ effort: target.value })),
            },
            [...new Set([...EFFORTS, pair.effort])].map((effort) =>
              h("option", { key: effort, value: effort }, effort),
            ),
          ),
          icon("down"),
        ),
      ),
      !readOnly() &&
        h(
          "button.bare",
          {
            type: "button",
            "aria-label": `Remove ${name}`,
            title: "Remove",
            onclick: action(() => setModels(models.toSpliced(index, 1))),
          },
          icon("cross"),
        ),
    ),
    warningNote(health),
    h(
      ".pair-health",
      h(
        "label",
        toggle(`Enable ${name}`, pair.enabled, (enabled) => change({ enabled })),
        pair.enabled ? "On" : "Off",
      ),
      pill(laneHealth(health)),
      laneActions(health),
    ),
  );
}

function clashList() {
  const describe = (value) => {
    if (value === undefined) return "none";
    if (typeof value === "boolean") return value ? "on" : "off";
    return value?.provider ? `it at ${value.effort} effort` : JSON.stringify(value);
  };
  const items = draft.clashes.map(({ path, theirs, mine }) => {
    const steps = path.filter((step) => !["agents", "provider_models"].includes(step));
    return h(
      "li",
      h("strong", steps.map((step) => FIELDS[step] ?? step).join(" › ")),
      `: the file has ${describe(theirs)}, and your edits have ${describe(mine)}.`,
    );
  });
  return (
    items.length > 0 &&
    h(".clashes", h("p", "Both sides changed these. If you save, yours hold:"), h("ul", items))
  );
}

function saveBar() {
  if (!store.status.ok) {
    return h(
      ".save-bar.raised.bad",
      h("p", { role: "status" }, draft.error?.message ?? "Nothing is saved over a broken config."),
      h(
        ".actions",
        draft.dirty && button("Discard", () => draft.discard(), { key: "discard" }),
        !draft.conflicted && button("Replace the file…", replaceBrokenFile, { key: "save" }),
      ),
    );
  }
  if (draft.conflicted) {
    return h(
      ".save-bar.raised.warn",
      h(
        "p",
        { role: "alert" },
        h("strong", "The file has changed since you began, so your edits are not saved. "),
        "Keeping them puts them on top of the new version, for you to check and save.",
      ),
      clashList(),
      h(
        ".actions",
        button("Discard my edits", () => draft.discard(), { key: "discard" }),
        button("Keep my edits", () => draft.carryOver(), { key: "save", class: "primary" }),
      ),
    );
  }
  const savable = draft.dirty;
  return h(
    ".save-bar",
    { class: savable && (draft.error ? "raised bad" : "raised") },
    h(
      "p",
      { role: "status" },
      draft.error
        ? sentence(draft.error.message)
        : draft.dirty
          ? "You have unsaved changes."
          : "No unsaved changes.",
    ),
    clashList(),
    h(
      ".actions",
      draft.dirty && button("Discard", () => draft.discard(), { key: "discard" }),
      h(
        "button.button.primary",
        { key: "save", type: "submit", "aria-disabled": !savable || draft.saving || null },
        "Save",
      ),
    ),
  );
}
