import { readFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { exitCodeOf, parseFlags } from '../../src/cli/command.js';
import { print, style, warn } from '../../src/cli/terminal.js';
import { PAGE, withListings } from './page.js';
import { listing, type Scene } from './recorder.js';
import { recordTour } from './scenes.js';

const HELP = `Usage: npm run tour [-- options]

Starts a ZooKeeper server and walks through the protocol with the real bytes.

  --hex        Show the bytes of the lock handovers too
  --no-pause   Do not wait for Enter between steps
  --write      Put this run's listings into docs/protocol.md`;

const FLAGS = {
  hex: { type: 'boolean' },
  'no-pause': { type: 'boolean' },
  write: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const;

async function show(scenes: Scene[], hex: boolean | undefined, pauses: boolean): Promise<void> {
  const keyboard = pauses ? createInterface({ input: process.stdin }) : undefined;
  const enters = keyboard?.[Symbol.asyncIterator]();
  print('A and B are clients. ">" goes to the server and "<" comes from it. Passwords are shown as **.');
  for (const [index, scene] of scenes.entries()) {
    print(`\n${style('bold', `${index + 1}/${scenes.length}  ${scene.title}`)}\n\n${scene.story}\n`);
    print(listing(scene, { hex, paint: style }));
    if (!enters || index === scenes.length - 1) continue;
    print(style('dim', '\nPress Enter to go on.'));
    await enters.next();
  }
  keyboard?.close();
  print('\ndocs/protocol.md has the rest. To watch a client of your own, use zk-baton trace --hex.');
}

async function main(): Promise<void> {
  const { values } = parseFlags(process.argv.slice(2), FLAGS);
  if (values.help) return print(HELP);
  warn('starting a ZooKeeper server for the tour');
  const scenes = await recordTour();
  if (values.write) writeFileSync(PAGE, withListings(readFileSync(PAGE, 'utf8'), scenes));
  else await show(scenes, values.hex, !values['no-pause'] && process.stdin.isTTY && process.stdout.isTTY);
}

await main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = exitCodeOf(error);
});
