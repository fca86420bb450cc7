import { Op } from '../../rig/proxy.js';

export const RECEIPTS = '/zk-baton-receipts';

const isOnReceipt = (opcode) => (frame) =>
  frame.direction === 'toServer' && frame.opcode === opcode && Boolean(frame.path?.includes('/receipt-'));

export const isAttempt = isOnReceipt(Op.multi);
export const isCancel = isOnReceipt(Op.setData);
export const isReceiptCreate = isOnReceipt(Op.create2);

export const addOne = (node) => String(Number(node?.data ?? 0) + 1);
export const addJob = (directory) => [{ op: 'create', path: `${directory}/job-`, sequential: true }] as const;
export const textOf = async (zk, path) => String((await zk.getData(path)).data);

/** Ends the connection at each request that matches, that many times. */
export async function hangUpOn(proxy, matches, times = Infinity) {
  for (let time = 0; time < times; time++) await proxy.drop(matches);
}
