// A ZooKeeper client and the textbook lock, on a bare socket. The protocol course builds it step by step.
import { EventEmitter, once } from 'node:events';
import { Socket } from 'node:net';
import { createInterface } from 'node:readline';

function int(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}

function long(value: bigint): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64BE(value);
  return bytes;
}

const bool = (value: boolean): Buffer => Buffer.of(value ? 1 : 0);
const buffer = (bytes: Buffer): Buffer => Buffer.concat([int(bytes.length), bytes]);

class Reader {
  #rest: Buffer;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  int = (): number => this.#take(4).readInt32BE();
  long = (): bigint => this.#take(8).readBigInt64BE();
  string = (): string => this.#take(Math.max(0, this.int())).toString();
  strings = (): string[] => Array.from({ length: Math.max(0, this.int()) }, this.string);

  #take(length: number): Buffer {
    if (length > this.#rest.length) fail('a frame ended in the middle of a field');
    const bytes = this.#rest.subarray(0, length);
    this.#rest = this.#rest.subarray(length);
    return bytes;
  }
}

function fail(reason: string): never {
  console.error(reason);
  process.exit(1);
}

const events = new EventEmitter();
const socket = new Socket().setNoDelay();
socket.on('error', ({ message }) => fail(message)).on('end', () => fail('the server closed the connection'));

const send = (...fields: Buffer[]): boolean => socket.write(buffer(Buffer.concat(fields)));

let pending = Buffer.alloc(0);
socket.on('data', (chunk) => {
  pending = Buffer.concat([pending, chunk]);
  while (pending.length >= 4 && pending.length >= 4 + pending.readUInt32BE()) {
    const end = 4 + pending.readUInt32BE();
    events.emit('frame', new Reader(pending.subarray(4, end)));
    pending = pending.subarray(end);
  }
});

const commands = new Map<string, (...words: string[]) => Promise<string>>();

async function obey(): Promise<never> {
  for await (const line of createInterface({ input: process.stdin })) {
    const [name = '', ...words] = line.trim().split(/ +/);
    const answer = commands.get(name)?.(...words) ?? Promise.resolve('error unknown command');
    console.log(await answer.catch(({ message }) => `error ${message}`));
  }
  process.exit();
}
void obey();

commands.set('connect', async (host, port, wantedMs) => {
  socket.connect(Number(port), host);
  // protocolVersion, lastZxidSeen, timeOut, sessionId, passwd, readOnly
  send(int(0), long(0n), int(Number(wantedMs)), long(0n), buffer(Buffer.alloc(16)), bool(false));
  const [reply] = await once(events, 'frame', { signal: AbortSignal.timeout(Number(wantedMs)) });
  const [_protocolVersion, timeoutMs, id] = [reply.int(), reply.int(), reply.long()];
  events.emit('session', timeoutMs);
  return `connected ${id}`;
});

events.on('session', (timeoutMs: number) => {
  setInterval(() => send(int(-2), int(11)), timeoutMs / 3);
  const silence = setTimeout(() => fail('the server went silent'), (2 * timeoutMs) / 3);
  socket.on('data', () => silence.refresh());
});

const Op = { delete: 2, getData: 4, getChildren: 8, create2: 15 };
const string = (text: string): Buffer => buffer(Buffer.from(text));
const OPEN_ACL = Buffer.concat([int(1), int(31), string('world'), string('anyone')]);
const inFlight: { xid: number; resolve(body: Reader): void; reject(error: Error): void }[] = [];
let lastXid = 0;

function request(opcode: number, ...fields: Buffer[]): Promise<Reader> {
  lastXid = (lastXid % 0x7fffffff) + 1;
  send(int(lastXid), int(opcode), ...fields);
  return new Promise((resolve, reject) => inFlight.push({ xid: lastXid, resolve, reject }));
}

function receive(reply: Reader): void {
  const [xid, _zxid, err] = [reply.int(), reply.long(), reply.int()];
  if (xid === -1) events.emit('event', reply);
  if (xid < 0) return;
  const oldest = inFlight.shift();
  if (oldest?.xid !== xid) fail(`the reply to xid ${xid} came out of turn`);
  if (err === 0) oldest.resolve(reply);
  else oldest.reject(new Error(String(err)));
}
events.on('session', () => events.on('frame', receive));

async function create(path: string, text: string, flags: number): Promise<string> {
  return (await request(Op.create2, string(path), string(text), OPEN_ACL, int(flags))).string();
}

async function getChildren(path: string): Promise<string[]> {
  return (await request(Op.getChildren, string(path), bool(false))).strings();
}

commands.set('create', (path, text) => create(path, text, 0).then(() => 'created'));
commands.set('list', async (path) => ['children', ...(await getChildren(path))].join(' '));

events.on('event', (event: Reader) => {
  const [_type, _state, path] = [event.int(), event.int(), event.string()];
  events.emit(path);
});

/** For `.catch()`: turns NO_NODE into null. */
function allowNoNode(error: Error): Promise<null> {
  return error.message === '-101' ? Promise.resolve(null) : Promise.reject(error);
}

async function untilChanged(path: string): Promise<void> {
  const changed = new Promise((resolve) => events.once(path, resolve));
  try {
    const isThere = await request(Op.getData, string(path), bool(true)).catch(allowNoNode);
    if (isThere) await changed;
  } finally {
    events.removeAllListeners(path);
  }
}

commands.set('wait', (path) => untilChanged(path).then(() => 'changed'));

let ownNode = '';

commands.set('lock', async (directory) => {
  ownNode = await create(`${directory}/_c_${crypto.randomUUID()}-lock-`, '', 3);
  const numberOf = (name: string): number => Number(name.slice(-10));
  for (;;) {
    const contenders = (await getChildren(directory)).filter((name) => /\d{10}$/.test(name));
    const queue = contenders.sort((a, b) => numberOf(a) - numberOf(b)).map((name) => `${directory}/${name}`);
    const place = queue.indexOf(ownNode);
    if (place === -1) throw new Error(`someone has deleted ${ownNode}`);
    if (place === 0) return 'locked';
    await untilChanged(queue[place - 1] as string);
  }
});

commands.set('unlock', async () => {
  await request(Op.delete, string(ownNode), int(-1)).catch(allowNoNode);
  return 'unlocked';
});
