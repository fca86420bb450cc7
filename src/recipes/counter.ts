import { type CallOptions, checkAcl, checkInteger, checkOptions, wrongType } from '../client/api/arguments.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { nullIf, toError } from '../client/errors.js';
import type { NodeData } from '../protocol/bodies.js';
import type { Acl } from '../protocol/records.js';
import { checkOwnPath } from './own-path.js';

export interface CounterOptions {
  /** Whose form of the number to store: Curator's `DistributedAtomicLong`, which is the default, or kazoo's text. */
  layout?: 'curator' | 'kazoo';
  /** For the counter's node, and any parents that are made. */
  acl?: readonly Acl[];
}

interface Layout {
  readonly description: string;
  /** Undefined for data in another form. */
  decode(data: Buffer): bigint | undefined;
  encode(value: bigint): Buffer;
}

const CURATOR: Layout = {
  description: "the 8 bytes of the layout 'curator'",
  decode: (data) => (data.length === 8 ? data.readBigInt64BE() : undefined),
  encode(value) {
    if (BigInt.asIntN(64, value) !== value) throw new RangeError(`the sum ${value} does not fit a counter's 64 bits`);
    const data = Buffer.alloc(8);
    data.writeBigInt64BE(value);
    return data;
  },
};

const KAZOO: Layout = {
  description: "the whole number in decimal digits of the layout 'kazoo'",
  decode: (data) => (/^\s*[+-]?\d+\s*$/.test(data.toString()) ? BigInt(data.toString()) : undefined),
  encode: (value) => Buffer.from(String(value)),
};

/** A whole number in one persistent node. A node that is missing or empty counts as zero. */
export class Counter {
  readonly #zk: ZooKeeper;
  readonly #path: string;
  readonly #layout: Layout;
  readonly #acl: readonly Acl[];

  constructor(zk: ZooKeeper, path: string, options: CounterOptions = {}) {
    checkOptions(options, ['layout', 'acl']);
    const { layout = 'curator' } = options;
    if (layout !== 'curator' && layout !== 'kazoo') throw new TypeError('layout must be "curator" or "kazoo"');
    this.#zk = zk;
    this.#path = checkOwnPath(zk, 'a Counter', path);
    this.#layout = layout === 'kazoo' ? KAZOO : CURATOR;
    this.#acl = checkAcl(options.acl);
  }

  /** Adds the amount exactly once, even if the connection drops, and resolves to the sum. It may be negative. */
  async add(amount: number | bigint, options?: CallOptions): Promise<bigint> {
    checkOptions(options, ['signal']);
    const step = toBigInt(amount);
    let sum = 0n;
    const change = (node: NodeData | null): Buffer => {
      sum = this.#valueOf(node) + step;
      return this.#layout.encode(sum);
    };
    await this.#zk.update(this.#path, change, { acl: this.#acl, signal: options?.signal });
    return sum;
  }

  /** The value as this client's server has it. Like any read, it may lag behind another client's `add`. */
  async get(options?: CallOptions): Promise<bigint> {
    checkOptions(options, ['signal']);
    return this.#valueOf(await this.#zk.getData(this.#path, options).catch(nullIf('NO_NODE', options?.signal)));
  }

  #valueOf(node: NodeData | null): bigint {
    if (!node?.data?.length) return 0n;
    const value = this.#layout.decode(node.data);
    if (value !== undefined) return value;
    const reason = `its ${node.data.length} bytes are not ${this.#layout.description}; check the path and the layout`;
    throw toError({ code: 'DATA_INCONSISTENCY', reason }, 'counter', this.#path);
  }
}

function toBigInt(amount: number | bigint): bigint {
  if (typeof amount === 'bigint') return amount;
  if (typeof amount !== 'number') throw wrongType('the amount', 'a number or a bigint', amount);
  return BigInt(checkInteger('the amount', amount, Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER));
}
