import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { createInterface } from 'node:readline';

/** A worker's life: a line of JSON to say that it is ready, then one in answer to each, until its input ends. */
export async function serve<Job extends { profileTo?: string }>(
  version: string,
  run: (job: Job, startProfile: () => void) => Promise<object>,
): Promise<void> {
  const say = (message: object): void => console.log(JSON.stringify(message));
  const lines = createInterface({ input: process.stdin }).on('close', () => process.exit());
  say({ version });
  for await (const line of lines) {
    const job: Job = JSON.parse(line);
    const outcome = job.profileTo ? profiled(job.profileTo, (start) => run(job, start)) : run(job, () => {});
    say(await outcome.catch((error: Error) => ({ error: error.message })));
  }
}

async function profiled(file: string, run: (start: () => void) => Promise<object>): Promise<object> {
  const inspector = new Session();
  inspector.connect();
  try {
    await inspector.post('Profiler.enable');
    await inspector.post('Profiler.setSamplingInterval', { interval: 100 });
    const result = await run(() => void inspector.post('Profiler.start'));
    writeFileSync(file, JSON.stringify((await inspector.post('Profiler.stop')).profile));
    return result;
  } finally {
    inspector.disconnect();
  }
}
