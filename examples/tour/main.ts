import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { bundleViewer } from '../../scripts/bundle-viewer.js';
import { exitCodeOf, parseFlags } from '../../src/cli/command.js';
import { print, style, warn } from '../../src/cli/terminal.js';
import { renderPage, Timeline } from '../../src/cli/trace/page/timeline.js';
import { recordEnsemble } from './ensemble/scenes.js';
import { ENSEMBLE_PAGE, PAGE, withListings } from './page.js';
import type { Scene } from './scene.js';
import { recordClients } from './scenes.js';

const HELP = `Usage: npm run tour [-- options]

Starts a ZooKeeper server, and then three, and walks through the protocol with the real bytes.

  --html FILE     Where to write the tour as a web page (default: tour.html)
  --no-ensemble   Leave out the scenes on three servers, which take most of the time
  --hex           Show the bytes of the lock handovers too
  --no-pause      Do not wait for Enter between steps
  --write         Put this run's listings into docs/protocol.md and docs/ensemble.md`;

const FLAGS = {
  html: { type: 'string' },
  'no-ensemble': { type: 'boolean' },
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
    print(scene.listing({ hex, paint: style }));
    if (!enters || index === scenes.length - 1) continue;
    print(style('dim', '\nPress Enter to go on.'));
    await enters.next();
  }
  keyboard?.close();
  print('\ndocs/protocol.md and docs/ensemble.md have the rest. To watch a client of your own, use zk-baton trace.');
}

async function main(): Promise<void> {
  const { values } = parseFlags(process.argv.slice(2), FLAGS);
  if (values.help) return print(HELP);
  // npm runs a script in the checkout's root, wherever it was called from.
  const file = resolve(process.env.INIT_CWD ?? '', values.html ?? 'tour.html');
  closeSync(openSync(file, 'a'));
  const timeline = new Timeline();
  warn('starting a ZooKeeper server for the tour');
  const scenes = await recordClients(timeline);
  if (!values['no-ensemble']) {
    warn('starting three more, to cut one off and crash another; this takes about half a minute');
    scenes.push(...(await recordEnsemble(timeline)));
  }
  const { steps, texts } = timeline;
  writeFileSync(file, renderPage(bundleViewer(), { title: 'A tour of ZooKeeper', scenes, steps, texts }));
  warn(`open ${file} in a browser to explore every byte`);
  if (values.write) {
    for (const page of values['no-ensemble'] ? [PAGE] : [PAGE, ENSEMBLE_PAGE])
      writeFileSync(page, withListings(readFileSync(page, 'utf8'), scenes));
  } else await show(scenes, values.hex, !values['no-pause'] && process.stdin.isTTY && process.stdout.isTTY);
}

await main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = exitCodeOf(error);
});
