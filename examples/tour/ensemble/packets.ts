// Decodes what servers say to each other. The formats are those of zookeeper.jute, Learner.java and
// FastLeaderElection.java in ZooKeeper's source. They are no public interface, and only the tour reads them.
import { sized } from '../../../rig/bytes.js';
import { succeeds } from '../../../src/cli/trace/decoder.js';
import { type Field, FieldReader, unread } from '../../../src/cli/trace/fields.js';
import { OPERATIONS } from '../../../src/protocol/catalog.js';
import { acl } from '../../../src/protocol/records.js';

export interface Packet {
  readonly name: string;
  readonly fields: readonly Field[];
}

const PACKET_TYPES: Record<number, string> = {
  1: 'REQUEST',
  2: 'PROPOSAL',
  3: 'ACK',
  4: 'COMMIT',
  5: 'PING',
  6: 'REVALIDATE',
  7: 'SYNC',
  8: 'INFORM',
  9: 'COMMITANDACTIVATE',
  10: 'NEWLEADER',
  11: 'FOLLOWERINFO',
  12: 'UPTODATE',
  13: 'DIFF',
  14: 'TRUNC',
  15: 'SNAP',
  16: 'OBSERVERINFO',
  17: 'LEADERINFO',
  18: 'ACKEPOCH',
  19: 'INFORMANDACTIVATE',
};

/** Opcodes that no client sends. */
const SERVER_OPCODES: Record<number, string> = { '-10': 'createSession', '-1': 'error', 20: 'deleteContainer' };
export const operationName = (opcode: number): string =>
  SERVER_OPCODES[opcode] ?? OPERATIONS.get(opcode)?.name ?? 'unknown';

/** The leader's whole database follows a SNAP, with no length, and then this string. */
const SNAPSHOT_END = sized('BenWasHere');

/** One direction of one connection. A quorum packet has no length in front, so it is complete once it can be read. */
export class PacketStream {
  readonly #port: 'quorum' | 'election';
  /** The caller is the follower on the quorum port, and the one who greets on the election port. */
  readonly #isFromCaller: boolean;
  #rest = Buffer.alloc(0);
  #previous: string | undefined;

  constructor(port: 'quorum' | 'election', isFromCaller: boolean) {
    this.#port = port;
    this.#isFromCaller = isFromCaller;
  }

  push(chunk: Buffer): Packet[] {
    this.#rest = Buffer.concat([this.#rest, chunk]);
    const packets: Packet[] = [];
    for (;;) {
      const r = new FieldReader(this.#rest);
      let name: string | undefined;
      succeeds(() => {
        name = this.#read(r);
      });
      if (name === undefined) return packets;
      packets.push({ name, fields: r.fields });
      this.#previous = name;
      this.#rest = this.#rest.subarray(r.offset);
    }
  }

  #read(r: FieldReader): string | undefined {
    if (this.#port === 'election') return this.#isFromCaller && !this.#previous ? readGreeting(r) : readVote(r);
    return this.#previous === 'SNAP' ? skipSnapshot(r) : readPacket(r, this.#isFromCaller);
  }
}

function readGreeting(r: FieldReader): string {
  r.long('protocolVersion');
  r.millis('serverId');
  r.string('address');
  return 'greeting';
}

function readVote(r: FieldReader): string {
  within(r, 'length', () => {
    r.int('state');
    r.millis('leader');
    r.long('lastZxid');
    r.millis('round');
    r.millis('epoch');
    r.int('formatVersion');
    r.buffer('config');
  });
  return 'vote';
}

function skipSnapshot(r: FieldReader): string | undefined {
  const size = r.bytes.indexOf(SNAPSHOT_END);
  if (size === -1) return undefined;
  r.skip(size + SNAPSHOT_END.length, 'snapshot');
  r.fields.push({ ...unread(r.offset), name: 'snapshot' });
  return 'snapshot';
}

function readPacket(r: FieldReader, isFromFollower: boolean): string {
  const name = PACKET_TYPES[r.int('packetType')] ?? 'unknown';
  r.long('zxid');
  if (name === 'NEWLEADER') r.buffer('config');
  else within(r, 'dataSize', () => readData(r, name, isFromFollower));
  r.nullableVector('authinfo', () => [r.string('scheme'), r.string('id')]);
  return name;
}

/** Reads a length, and then that many bytes as a record. What the record leaves over is noted as undecoded. */
function within(r: FieldReader, name: string, read: () => void): void {
  const size = r.int(name);
  if (size <= 0) return;
  const { bytes, offset, end } = r;
  r.skip(size, name);
  r.reset(bytes, offset, offset + size);
  const trusted = r.fields.length;
  if (!succeeds(read)) r.fields.splice(trusted, Infinity, unread(size));
  else if (r.remaining > 0) r.fields.push(unread(r.remaining));
  r.reset(bytes, offset + size, end);
}

function readData(r: FieldReader, packet: string, isFromFollower: boolean): void {
  if (packet === 'REQUEST') {
    r.long('sessionId');
    r.int('cxid');
    const opcode = r.int('opcode');
    if (operationName(opcode) === 'createSession') r.int('timeOut');
    else OPERATIONS.get(opcode)?.request.read(r);
  } else if (packet === 'PROPOSAL') {
    r.long('sessionId');
    r.int('cxid');
    r.long('zxid');
    r.millis('time');
    readTransaction(r, r.int('opcode'));
    if (r.remaining === 0) return;
    r.int('digestVersion');
    r.long('treeDigest');
  } else if (packet === 'PING' || packet === 'REVALIDATE') {
    while (r.remaining > 0) {
      r.long('sessionId');
      if (isFromFollower) r.int('timeOut');
      else r.bool('valid');
    }
  } else if (packet === 'FOLLOWERINFO') {
    r.millis('serverId');
    r.int('protocolVersion');
    r.long('configVersion');
  } else if (packet === 'LEADERINFO') r.int('protocolVersion');
  else if (packet === 'ACKEPOCH') r.int('epoch');
}

/** A transaction is a request with every choice made: the node's full name, its new version, the nodes that go. */
function readTransaction(r: FieldReader, opcode: number): void {
  const name = operationName(opcode);
  if (name === 'createSession') r.int('timeOut');
  else if (name === 'error') r.int('err');
  else if (name === 'closeSession') r.strings('pathsToDelete');
  else if (name === 'multi') {
    r.nullableVector('transactions', () => {
      const inner = r.int('opcode');
      within(r, 'size', () => readTransaction(r, inner));
    });
  } else {
    r.string('path');
    if (name.startsWith('create') || name === 'setData') r.buffer('data');
    if (name.startsWith('create') || name === 'setACL') r.nullableVector('acl', acl.read);
    if (name === 'create' || name === 'create2') r.bool('ephemeral');
    if (name.startsWith('create')) r.int('parentCVersion');
    else if (!name.startsWith('delete')) r.int('newVersion');
    if (name === 'createTTL') r.millis('ttl');
  }
}
