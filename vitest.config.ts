import { defineConfig } from 'vitest/config';

const limits = { testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    // Most tests wait on a server's timers and not on the CPU, so more files than cores run at once.
    maxWorkers: 4,
    projects: [
      { test: { name: 'main', include: ['test/**/*.test.ts'], exclude: ['test/interop/**'], ...limits } },
      { test: { name: 'interop', include: ['test/interop/**/*.test.ts'], ...limits } },
    ],
  },
});
