// A Pi extension that writes down every model Pi knows. No prompt is sent, so no model is called.
import { writeFileSync } from "node:fs";

// The variables that a provider looks for, found by letting it look in an empty environment.
async function variablesOf(provider) {
  const names = new Set();
  const ctx = { env: async (name) => void names.add(name), fileExists: async () => false };
  const auth = provider?.auth?.apiKey;
  try {
    await (auth.check ?? auth.resolve).call(auth, { ctx, signal: new AbortController().signal });
  } catch {
    // The names only make a hint more precise.
  }
  return [...names];
}

export default function (pi) {
  pi.on("session_start", async (_event, { modelRegistry: registry, model: chosen }) => {
    await registry.refresh({ allowNetwork: false });
    const providers = Object.create(null);
    for (const model of registry.getAll()) {
      if (!providers[model.provider]) {
        const status = registry.getProviderAuthStatus?.(model.provider) ?? {};
        const authenticated = registry.hasConfiguredAuth(model);
        const provider = registry.getProvider?.(model.provider);
        providers[model.provider] = {
          authenticated,
          source: status.source ?? "",
          label: status.label ?? "",
          variables: authenticated ? [] : await variablesOf(provider),
          models: [],
        };
      }
      providers[model.provider].models.push(model.id);
    }
    const error = registry.getError() ?? null;
    const choice = [chosen?.provider, chosen?.id];
    writeFileSync(process.env.PIDEXD_MODELS_FILE, JSON.stringify({ providers, error, choice }));
  });
}
