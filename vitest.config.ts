import { resolve } from 'node:path';
import { defineConfig } from 'vitest/config';

const limits = { testTimeout: 60_000, hookTimeout: 60_000 };
/** Each is slow or starts servers of its own, and together they would take `npm test` past five minutes. */
const long = [
  'test/**/*.long.test.ts',
  'test/faults/leaks.test.ts',
  'test/soak/ensemble.test.ts',
  'test/bench/{run,command,join}.test.ts',
  'test/examples/{demo,service}.test.ts',
  'test/docs/*.test.ts',
  'test/cli/guides.test.ts',
  'test/sim/command.test.ts',
];

/** Each needs tools that a plain `npm ci` does not install. */
const apart = ['interop', 'kerberos', 'browser', 'course', 'containers'];

export default defineConfig({
  // The examples import the package by its name. tsconfig.json has the same aliases.
  resolve: {
    alias: [
      { find: /^zk-baton$/, replacement: resolve(import.meta.dirname, 'src/index.ts') },
      { find: /^zk-baton\/testing$/, replacement: resolve(import.meta.dirname, 'src/testing/index.ts') },
    ],
  },
  test: {
    // Most tests wait on a server's timers and not on the CPU, so more files than cores run at once.
    maxWorkers: 4,
    projects: [
      {
        extends: true,
        test: {
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: [`test/{${apart},toolchains}/**`, ...long],
          ...limits,
        },
      },
      { extends: true, test: { name: 'long', include: long, ...limits } },
      ...apart.map((name) => ({ extends: true, test: { name, include: [`test/${name}/*.test.ts`], ...limits } })),
      {
        extends: true,
        test: {
          name: 'toolchains',
          include: ['test/toolchains/*.test.ts'],
          globalSetup: 'test/toolchains/install.ts',
          testTimeout: 180_000,
          hookTimeout: 180_000,
        },
      },
    ],
  },
});
