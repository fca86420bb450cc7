// What the page says about the servers' packets.

import { hexId } from '../../../src/cli/terminal.js';
import { fieldValue, stringsOf } from '../../../src/cli/trace/fields.js';
import { shortenNames } from '../../../src/cli/trace/page/client-link.js';
import { explainByName } from '../../../src/cli/trace/page/glossary.js';
import type { ExplainedField } from '../../../src/cli/trace/page/timeline.js';
import { operationName, type Packet } from './packets.js';

export const PACKETS: Record<string, string> = {
  REQUEST: "A follower cannot order a write, so it passes its client's request on to the leader.",
  PROPOSAL: 'The leader has turned a request into a transaction with the next zxid, and asks each follower to log it.',
  ACK: 'The follower has logged everything up to this zxid. After NEWLEADER and UPTODATE, it confirms the new epoch.',
  COMMIT: 'A majority, with the leader counted, has logged this transaction. Each server now applies it.',
  PING: 'The leader calls every half tick. The answer lists the sessions that the follower has heard from since its last.',
  REVALIDATE: 'A client wants to resume its session on a follower. Only the leader knows whether that still lives.',
  SYNC: "Answers a client's sync. It comes behind every commit that the follower had yet to hear of.",
  FOLLOWERINFO: "A follower's first word to its leader. The upper half of the zxid is the last epoch that it accepted.",
  LEADERINFO:
    'The leader names the new epoch, in the upper half of the zxid: one above any that a majority has accepted.',
  ACKEPOCH: 'The follower promises to follow no older epoch, and tells its last zxid.',
  DIFF: 'The follower is close enough to be sent only the transactions that it lacks, which may be none.',
  TRUNC: 'The follower has logged transactions that the leader has not, and must drop those after this zxid.',
  SNAP: 'The follower is to be sent the whole database.',
  snapshot: "The leader's whole database.",
  NEWLEADER: "The follower now has the leader's history. Once a majority has acknowledged this, the epoch begins.",
  UPTODATE: 'The follower may serve clients.',
  greeting: 'Opens a connection for votes. If the caller has the lower id, the other hangs up and calls back.',
  vote: 'Whom this server wants as leader. It takes over any better vote: the higher epoch, then zxid, then server id.',
};

const FIELDS: Record<string, string> = {
  packetType: 'The kind of packet. No length comes first: a packet is a type, a zxid, data and a list of identities.',
  zxid: "The leader's epoch in four bytes, then a counter that starts again with each epoch. Not every packet uses it.",
  dataSize: 'How many bytes of data follow, or -1 for none.',
  size: 'How many bytes this transaction has.',
  authinfo: "The client's identities, against which the leader checks ACLs. -1 means none.",
  sessionId: 'The session that this is about.',
  cxid: "The xid of the client's request, by which its server finds whom to answer.",
  opcode: 'The operation, numbered as in the client protocol. -10 creates a session, and -1 logs a write that failed.',
  time: "Unix milliseconds by the leader's clock, so that every server gives the node the same times.",
  timeOut: "The session's timeout in milliseconds.",
  path: "The node's path. In a proposal, a sequential node already has its number.",
  ephemeral: 'Whether the node ends with the session.',
  parentCVersion: "The parent's count of created children after this one, from which sequence numbers come.",
  newVersion: "The leader's figure for the node's version. A follower applies it without checking.",
  pathsToDelete: 'An ephemeral node that goes with the session.',
  digestVersion: 'How the digest is computed.',
  treeDigest: 'A checksum of the whole tree after this transaction, by which a server notices that it has diverged.',
  valid: 'Whether the session still lives.',
  serverId: "The sender's number, from its myid file.",
  protocolVersion: "The version of the servers' protocol.",
  configVersion: 'The version of the list of servers that the sender has.',
  config: 'The list of servers, as text.',
  address: 'Where the sender takes votes.',
  state: "The sender's state: 0 looking for a leader, 1 following, 2 leading, 3 observing.",
  leader: 'The server that it votes for.',
  lastZxid: 'The last transaction that this candidate has logged.',
  round: 'Counts elections, so that votes of an earlier one are ignored.',
  epoch: 'The epoch of the last leader that was followed.',
  formatVersion: 'The version of this message.',
  snapshot: 'The nodes and the sessions. They are not kept in this file.',
};

const STATES = ['looking', 'following', 'leading', 'observing'];

export function explainFields({ name: packet, fields }: Packet): ExplainedField[] {
  return fields.map((field) => {
    const value = field.value as number;
    const meanings: Record<string, string | undefined> = {
      packetType: packet,
      opcode: operationName(value),
      type: value === -1 ? undefined : operationName(value),
      state: STATES[value],
    };
    return { ...field, meaning: meanings[field.name], about: FIELDS[field.name] ?? explainByName(field) };
  });
}

export function gistOf({ name, fields }: Packet): string {
  const value = (field: string): number => fieldValue(fields, field) as number;
  const ids = (field: string): string =>
    fields.flatMap((each) => (each.name === field ? [hexId(each.value as bigint)] : [])).join(' ');
  if (name === 'vote') return `for server ${value('leader')}, last zxid ${ids('lastZxid')}, ${STATES[value('state')]}`;
  if (name === 'PING') return ids('sessionId') && `heard from session ${ids('sessionId')}`;
  if (name === 'REVALIDATE') {
    const valid = fieldValue(fields, 'valid');
    return valid === undefined ? `session ${ids('sessionId')}` : valid ? 'alive' : 'expired';
  }
  if (['greeting', 'snapshot', 'SYNC', 'UPTODATE'].includes(name)) return '';
  const [zxid] = ids('zxid').split(' ');
  if (name !== 'REQUEST' && name !== 'PROPOSAL') return zxid ?? '';
  const [path] = [...stringsOf(fields, 'path'), ...stringsOf(fields, 'pathsToDelete')];
  return shortenNames([name === 'PROPOSAL' && zxid, operationName(value('opcode')), path].filter(Boolean).join(' '));
}
