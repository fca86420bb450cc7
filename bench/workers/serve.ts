import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { createInterface } from 'node:readline';

export type ProfileOrder = { profile: 'start' } | { profile: 'save'; file: string };

/** A worker's life: a line of JSON to say that it is ready, then one in answer to each, until its input ends. */
export async function serve<Job extends object>(version: string, run: (job: Job) => Promise<object>): Promise<void> {
  const say = (message: object): void => console.log(JSON.stringify(message));
  const lines = createInterface({ input: process.stdin }).on('close', () => process.exit());
  say({ version });
  for await (const line of lines) {
    const job: Job | ProfileOrder = JSON.parse(line);
    say(await ('profile' in job ? profile(job) : run(job)).catch((error: Error) => ({ error: error.message })));
  }
}

const inspector = new Session();

async function profile(order: ProfileOrder): Promise<object> {
  if (order.profile === 'start') {
    inspector.connect();
    await inspector.post('Profiler.enable');
    await inspector.post('Profiler.setSamplingInterval', { interval: 100 });
    await inspector.post('Profiler.start');
  } else {
    writeFileSync(order.file, JSON.stringify((await inspector.post('Profiler.stop')).profile));
    inspector.disconnect();
  }
  return {};
}
