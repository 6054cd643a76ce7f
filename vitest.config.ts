import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/all-on-postgres.ts",
    // Much of a test is spent waiting for other processes.
    maxWorkers: 3,
    // Longer than any one poll, so that a failure says what was awaited.
    testTimeout: 90_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 25 } },
    // Tests run the built package, as users do. Node loads it faster than Vite would.
    server: { deps: { external: [/\/dist\//] } },
  },
});
