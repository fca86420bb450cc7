import { expect, test } from 'vitest';
import { until } from '../../src/testing/until.js';
import { useServer } from '../support/fixture.js';
import { addOne, textOf } from './support.js';

const rig = useServer({ containerSweepMs: 50 });

test('a sweep of the receipts leaves their parent, which may hold what was committed', async () => {
  const options = { receiptsPath: '/app/receipts' };
  const [first, second] = [await rig.connect(options), await rig.connect(options)];
  await first.update('/app', addOne);
  await first.close();
  await until('the receipts to be swept', async () => !(await second.exists('/app/receipts')));
  // One more sweep, which takes this container.
  await second.create('/witness', null, { container: true });
  await second.delete((await second.create('/witness/child')).path);
  await until('the next sweep', async () => !(await second.exists('/witness')));
  await second.update('/app', addOne);
  expect(await textOf(second, '/app')).toBe('2');
});
