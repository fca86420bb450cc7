// A client that passes every stage, unless its argument names a flaw. It shares no code with the course's or with
// zk-baton, and it makes other choices: `create`, `exists`, a watch on the directory, a hex id, CRLF.
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';

const has = (flaw) => process.argv[2] === flaw;
const say = (line) => process.stdout.write(`${line} \r\n`);
const int = (value) => Buffer.from((value >>> 0).toString(16).padStart(8, '0'), 'hex');
const sized = (...parts) => Buffer.concat([int(Buffer.concat(parts).length), ...parts]);
const string = (text) =>
  Buffer.concat([int(has('characters') ? text.length : Buffer.byteLength(text)), Buffer.from(text)]);
const NEW_SESSION = { zxid: Buffer.alloc(8), id: Buffer.alloc(8), password: Buffer.alloc(16) };
const [NO_NODE, CONNECTION_LOSS] = [-101, -4];

const events = new EventEmitter();
const inFlight = new Map();
const state = { ...NEW_SESSION, socket: null, isUp: false, xid: 0, held: null, provenAt: 0, timeoutMs: 0 };

function lose() {
  if (state.held) say('lost');
  state.held = null;
}

function receive(frame) {
  if (state.isUp) {
    const xid = frame.readInt32BE(0);
    if (xid === -1) events.emit('wake');
    if (xid === -2 && has('trusts-pings')) state.provenAt = performance.now();
    if (xid > 0) state.zxid = frame.subarray(4, 12);
    inFlight.get(xid)?.({ err: frame.readInt32BE(12), body: frame.subarray(16) });
    inFlight.delete(xid);
  } else if (frame.readInt32BE(4) === 0) {
    if (has('deaf-to-expiry')) state.held = null;
    lose();
    Object.assign(state, NEW_SESSION);
    state.socket.destroy();
  } else {
    Object.assign(state, {
      timeoutMs: frame.readInt32BE(4),
      id: frame.subarray(8, 16),
      password: frame.subarray(20, 36),
    });
    state.isUp = true;
    events.emit('up');
  }
}

function dial(host, port, wantedMs) {
  if (has('new-session')) Object.assign(state, NEW_SESSION);
  const socket = connect({ host, port, noDelay: true }).on('error', () => {});
  state.socket = socket;
  const handshake = sized(int(0), state.zxid, int(wantedMs), state.id, sized(state.password));
  if (has('little-endian')) handshake.subarray(0, 4).reverse();
  socket.write(handshake);
  let rest = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    rest = has('whole-reads') ? chunk : Buffer.concat([rest, chunk]);
    while (rest.length >= 4 && rest.length >= 4 + rest.readUInt32BE()) {
      const frame = rest.subarray(4, 4 + rest.readUInt32BE());
      rest = rest.subarray(4 + frame.length);
      receive(frame);
    }
  });
  socket.on('close', () => {
    state.isUp = false;
    for (const answer of inFlight.values()) answer({ err: CONNECTION_LOSS });
    inFlight.clear();
    events.emit('wake');
    setTimeout(dial, 20, host, port, wantedMs);
  });
}

async function request(opcode, ...fields) {
  if (!state.isUp) await once(events, 'up');
  state.socket.write(sized(int(++state.xid), int(opcode), ...fields));
  return new Promise((resolve) => inFlight.set(state.xid, resolve));
}

function create(path, text, flags) {
  return request(1, string(path), string(text), int(1), int(31), string('world'), string('anyone'), int(flags));
}

async function list(path, watch = 0) {
  const { err, body } = await request(8, string(path), Buffer.of(watch));
  if (err === CONNECTION_LOSS) return list(path, watch);
  const names = [];
  for (let at = 4; at < body.length; at += 4 + body.readInt32BE(at)) {
    names.push(body.toString('utf8', at + 4, at + 4 + body.readInt32BE(at)));
  }
  return names;
}

async function beat() {
  if (state.isUp) state.socket.write(sized(int(-2), int(11)));
  const now = performance.now();
  if (now - state.provenAt > state.timeoutMs * 0.6) lose();
  if (!state.held || has('trusts-pings')) return;
  const { err } = await (has('trusts-reads')
    ? request(3, string(state.held), Buffer.of(0))
    : request(5, string(state.held), string(''), int(-1)));
  if (err === 0) state.provenAt = now;
}

const commands = {
  async connect(host, port, wantedMs) {
    dial(host, Number(port), Number(wantedMs));
    await once(events, 'up');
    setInterval(beat, (has('asked-timeout') ? wantedMs : state.timeoutMs) / (has('asked-timeout') ? 3 : 8));
    return `connected 0x${state.id.toString('hex')}`;
  },
  async create(path, text) {
    const { err } = await create(path, text, 0);
    return err ? `error ${err}` : 'created';
  },
  list: async (path) => `children ${(await list(path)).join(' ')}`,
  async wait(path) {
    const early = has('listens-late') ? null : once(events, 'wake');
    const { err } = await request(3, string(path), Buffer.of(1));
    if (err !== NO_NODE) await (early ?? once(events, 'wake'));
    return 'changed';
  },
  async lock(directory) {
    let prefix = `${randomUUID()}-lock-`;
    let ahead;
    for (;;) {
      const woken = once(events, 'wake');
      const names = (await list(directory, 1)).sort((a, b) => a.slice(-10) - b.slice(-10));
      const own = names.find((name) => name.startsWith(prefix));
      if (!own) {
        const { err } = await create(`${directory}/${prefix}`, '', 3);
        if (err && (has('creates-again') || has('new-session'))) prefix = `${randomUUID()}-lock-`;
      } else if (own === names[0] || (has('no-second-look') && ahead && !names.includes(ahead))) {
        Object.assign(state, { held: `${directory}/${own}`, provenAt: performance.now() });
        return 'locked';
      } else {
        ahead = names[names.indexOf(own) - 1];
        await woken;
      }
    }
  },
  async unlock() {
    const node = state.held;
    state.held = null;
    await request(2, string(node), int(-1));
    return 'unlocked';
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...words] = line.split(' ');
  say(await commands[name](...words));
}
process.exit();
