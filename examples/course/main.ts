// `npm run course`: checks a ZooKeeper client in any language. docs/checker.md describes it.
import { parseArgs } from 'node:util';
import { escapeText } from '../../src/cli/terminal.js';
import { startChecker } from './checker.js';
import { STAGES, type Stage } from './stages.js';

const USAGE = `Usage: npm run course -- [--stage N] -- COMMAND [ARGUMENT...]

Runs COMMAND through every stage in order, or through stage N alone.

${STAGES.map(({ number, name }) => `${String(number).padStart(4)}  ${name}`).join('\n')}

The course is docs/protocol.md.`;

function readArguments(): { stages: readonly Stage[]; command: string[] } | 'help' {
  const options = { stage: { type: 'string' }, help: { type: 'boolean', short: 'h' } } as const;
  const { values, positionals: command } = parseArgs({ options, allowPositionals: true });
  if (values.help) return 'help';
  const stages = STAGES.filter(({ number }) => values.stage === undefined || number === Number(values.stage));
  if (stages.length === 0) throw new Error(`--stage takes a number from 1 to ${STAGES.length}, not "${values.stage}".`);
  if (!command[0]) throw new Error('Give the command that starts your program.');
  return { stages, command };
}

async function run(stages: readonly Stage[], command: string[], signal: AbortSignal): Promise<number> {
  // npm runs a script in the checkout's root, and notes where it was typed.
  const cwd = process.env.npm_lifecycle_event === 'course' ? process.env.INIT_CWD : undefined;
  const checker = await startChecker();
  try {
    for (const stage of stages) {
      const failure = await checker.check(stage, { command, cwd, signal });
      signal.throwIfAborted();
      console.log(failure ?? `Stage ${stage.number} (${stage.name}) passed.`);
      if (failure) return 1;
    }
    return 0;
  } finally {
    await checker.stop();
  }
}

async function main(): Promise<number> {
  let given: ReturnType<typeof readArguments>;
  try {
    given = readArguments();
  } catch (error) {
    console.error(`${escapeText((error as Error).message)}\n\n${USAGE}`);
    return 2;
  }
  if (given === 'help') {
    console.log(USAGE);
    return 0;
  }
  const interrupt = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interrupt.abort());
  return run(given.stages, given.command, interrupt.signal).catch((error: Error) => {
    if (interrupt.signal.aborted) return 130;
    console.error(`The checker could not run: ${error.message}`);
    return 2;
  });
}

process.exitCode = await main();
