import { create } from '../../src/protocol/operations.js';
import { CreateMode, OPEN_ACL } from '../../src/protocol/records.js';
import { OPERATOR, type World } from './world.js';

/** Holders write here. */
export const LEDGER = '/ledger';
/** A client keeps its receipts here for as long as its session lasts. */
export const RECEIPTS = '/zk-baton-receipts';
/** A node that is large beside a slow link. */
export const BULK = '/bulk';
export const BULK_DATA = Buffer.alloc(25_000);

const CLUTTER = ['/locks', '/locks/a', ...Array.from({ length: 250 }, (_, index) => `/locks/a/${index}`)];

/** Makes the nodes that an operator would have made before the clients start. */
export function createRoots({ ensemble, chroot, isCluttered }: World): void {
  for (const path of [...(chroot ? [''] : []), LEDGER, BULK, ...(isCluttered ? CLUTTER : [])]) {
    const data = path === BULK ? BULK_DATA : null;
    ensemble.submit(OPERATOR, create.opcode, {
      path: chroot + path,
      data,
      acl: OPEN_ACL,
      flags: CreateMode.PERSISTENT,
    });
  }
}
