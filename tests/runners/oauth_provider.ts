// A provider that only an extension supplies, with an OAuth login at the scripted server.
const baseUrl = "http://127.0.0.1:8099/v1";
const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };

export default function (pi) {
  pi.registerProvider("club", {
    baseUrl,
    api: "openai-completions",
    models: ["m1", "m2", "m3", "user"].map((id) => ({
      id, name: id, reasoning: false, input: ["text"], cost, contextWindow: 200000, maxTokens: 4096,
    })),
    oauth: {
      name: "Club",
      login: () => Promise.reject(new Error("the test writes the login itself")),
      getApiKey: (credentials) => credentials.access,
      async refreshToken({ refresh }) {
        const body = JSON.stringify({ refresh, by: process.env.PIDEX_LANE_MODEL ?? "user" });
        const response = await fetch(`${baseUrl}/token`, { method: "POST", body });
        if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
        return { ...(await response.json()), expires: Date.now() + 3600_000 };
      },
    },
  });
}
