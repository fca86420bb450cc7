import type { Acl } from '../protocol/records.js';
import { type QueueOptions, ruleOf } from './contenders.js';
import { MUTEX } from './queue/layouts.js';

/** The options, checked and with the defaults that a lock has. */
export function aclAndIdentityOf(options: QueueOptions): { identity: Buffer; acl: readonly Acl[] } {
  const { identity, acl } = ruleOf(MUTEX, options);
  return { identity: Buffer.from(identity), acl };
}
