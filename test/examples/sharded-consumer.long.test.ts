import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Shards } from 'zk-baton';
import { PARTITIONS } from '../../examples/sharded-consumer/partitions.js';
import { makeScratch } from '../../src/testing/scratch.js';
import { until } from '../../src/testing/until.js';
import { useServer } from '../support/fixture.js';
import { startProgram } from './program.js';

const rig = useServer();

test('a deploy repeats no order, a SIGKILL repeats some, and in the end each has counted once', async () => {
  const zk = await rig.connect();
  const scratch = makeScratch();
  onTestFinished(() => scratch.remove());
  const start = (file, ...args) => {
    const program = startProgram(`sharded-consumer/${file}`, ['--directory', scratch.path, ...args]);
    onTestFinished(program.kill);
    const events = (name) => program.lines.map((line) => JSON.parse(line)).filter(({ event }) => event === name);
    return Object.assign(program, { events });
  };
  const startConsumer = (name, checkpointMs) => {
    const times = ['--session-timeout-ms', '6000', '--checkpoint-ms', `${checkpointMs}`];
    return start('consumer.ts', '--name', name, '--zookeeper', rig.server.address, ...times);
  };
  const shards = new Shards(zk, '/consumers/orders', PARTITIONS);
  const ownersOf = async () => [...(await shards.owners())].map(([shard, owner]) => ({ shard, name: owner?.identity }));
  const untilShared = (...names) =>
    until(`${names} to share the partitions`, async () => {
      const owners = await ownersOf();
      const loads = names.map((name) => owners.filter((owner) => owner.name === name).length);
      return loads.every((load) => load === PARTITIONS / names.length) && owners;
    });
  const lastOf = (program, event, partition) => program.events(event).findLast((each) => each.partition === partition);
  // A partition can come back to a consumer, whose lines from the earlier term must not count for the new one.
  const isReading = (program, partition) => {
    const [took, left] = ['took', 'left'].map((name) =>
      program.events(name).filter((each) => each.partition === partition),
    );
    return took.length > left.length && lastOf(program, 'read', partition)?.offset > took.at(-1).offset;
  };
  const untilReading = (program, partitions) =>
    program.until('orders from each partition', () => partitions.every((each) => isReading(program, each)));
  const shareOf = (owners, name) => owners.filter((owner) => owner.name === name).map(({ shard }) => shard);

  // These two save only when they hand over, so whatever their successors find is a last commit.
  const producer = start('producer.ts');
  const [old, doomed] = [startConsumer('old', Infinity), startConsumer('doomed', Infinity)];
  await untilReading(old, shareOf(await untilShared('old', 'doomed'), 'old'));
  const fresh = startConsumer('fresh', 200);
  await fresh.until('its first partition', () => fresh.events('took').length > 0);
  old.signal('SIGTERM');
  expect([await old.ended, old.stderr]).toEqual([0, '']);
  const owners = await untilShared('doomed', 'fresh');
  await Promise.all([untilReading(doomed, shareOf(owners, 'doomed')), untilReading(fresh, shareOf(owners, 'fresh'))]);
  const starts = [old, doomed, fresh].flatMap((program) => program.events('took'));
  for (const partition of new Set(old.events('read').map((event) => event.partition))) {
    const { offset, total } = lastOf(old, 'read', partition);
    expect(starts).toContainEqual({ event: 'took', partition, offset, total });
  }

  await doomed.kill();
  await untilShared('fresh');
  await untilReading(fresh, shareOf(owners, 'doomed'));
  await producer.kill();
  for (const file of readdirSync(scratch.path)) {
    const partition = file.replace('.log', '');
    const text = readFileSync(join(scratch.path, file), 'utf8');
    await fresh.until('the last order', () => lastOf(fresh, 'saved', partition)?.offset === text.length);
    const total = text.split('\n').reduce((sum, line) => sum + Number(line), 0);
    const { data } = await zk.getData(`/consumers/orders/checkpoints/${partition}`);
    expect(JSON.parse(`${data}`)).toEqual({ offset: text.length, total });
  }
  for (const partition of shareOf(owners, 'doomed')) {
    expect(lastOf(fresh, 'took', partition).offset).toBeLessThan(lastOf(doomed, 'read', partition).offset);
  }
}, 120_000);
