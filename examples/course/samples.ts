// Frames that a correct client might send. They are only shown: no stage demands these very bytes.
import { int, long, sized } from '../../rig/bytes.js';
import { Op } from '../../rig/frames.js';
import type { Session } from '../../rig/session.js';

export interface Sample {
  readonly isHandshake: boolean;
  readonly bytes: Buffer;
}

const OPEN_ACL = Buffer.concat([int(1), int(31), sized('world'), sized('anyone')]);

function request(xid: number, opcode: number, ...fields: Buffer[]): Sample {
  return { isHandshake: false, bytes: sized(int(xid), int(opcode), ...fields) };
}

export function connect(timeoutMs: number, session?: Session, lastZxid = 0n): Sample {
  const identity = [long(session?.id ?? 0n), sized(session?.password ?? Buffer.alloc(16))];
  return { isHandshake: true, bytes: sized(int(0), long(lastZxid), int(timeoutMs), ...identity, Buffer.of(0)) };
}

export const ping = (): Sample => request(-2, Op.ping);
export const list = (path: string): Sample => request(1, Op.getChildren, sized(path), Buffer.of(0));
export const watch = (path: string): Sample => request(1, Op.getData, sized(path), Buffer.of(1));
export const remove = (path: string): Sample => request(1, Op.delete, sized(path), int(-1));
export const setData = (path: string): Sample => request(1, Op.setData, sized(path), sized(), int(-1));
export const create = (path: string, data: string, flags: number): Sample =>
  request(1, Op.create2, sized(path), sized(data), OPEN_ACL, int(flags));
export const lockNode = (directory: string): Sample => create(`${directory}/_c_UUID-lock-`, '', 3);
