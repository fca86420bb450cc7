import type { Member } from '../../../rig/ensemble.js';
import type { Tap } from '../../../rig/relay.js';
import { fieldValue } from '../../../src/cli/trace/fields.js';
import { ClientLink } from '../../../src/cli/trace/page/client-link.js';
import type { Step } from '../../../src/cli/trace/page/data.js';
import type { Timeline } from '../../../src/cli/trace/page/timeline.js';
import { until } from '../../../src/testing/until.js';
import { tapClients } from '../recorder.js';
import { explainFields, gistOf, PACKETS } from './glossary.js';
import { operationName, type Packet, PacketStream } from './packets.js';

export const laneOf = ({ id }: Member): string => `Server ${id}`;

/** Puts the traffic of three servers on a timeline, and links each write's way from its client to its commit. */
export class EnsembleRecorder {
  readonly timeline: Timeline;
  /** What is sent to or by these is lost. */
  readonly unreachable = new Set<Member>();
  /** By session and xid: the latest step that carried this request. */
  readonly #requests = new Map<string, number>();
  /** By follower and zxid. */
  readonly #proposals = new Map<string, number>();
  /** By zxid: the session that this transaction ends. */
  readonly #endings = new Map<bigint, bigint>();

  constructor(timeline: Timeline) {
    this.timeline = timeline;
  }

  /** The id that the next step will have. */
  get now(): number {
    return this.timeline.steps.length;
  }

  /** Resolves once a step from that id on matches. */
  async sees(what: string, since: number, matches: (step: Step) => boolean, count = 1): Promise<void> {
    await until(what, () => this.timeline.steps.slice(since).filter(matches).length >= count);
  }

  /** New connections to this server are that client's. */
  tapClient(lane: string, member: Member): void {
    tapClients(
      member.proxy,
      () => new ClientLink(this.timeline, lane, laneOf(member)),
      ({ direction, fields, stepId }, { session }) => {
        if (direction === 'toServer') this.#requests.set(`${session} ${fieldValue(fields, 'xid')}`, stepId);
      },
    );
  }

  tapPeers(caller: Member, callee: Member, port: 'quorum' | 'election'): Tap {
    const streams = { toServer: new PacketStream(port, true), toClient: new PacketStream(port, false) };
    return (direction, chunk) => {
      const [from, to] = direction === 'toServer' ? [caller, callee] : [callee, caller];
      for (const packet of streams[direction].push(chunk)) this.#add(packet, from, to, caller);
    };
  }

  #add(packet: Packet, from: Member, to: Member, follower: Member): void {
    const { name, fields } = packet;
    const session = fieldValue(fields, 'sessionId') as bigint;
    const zxid = fieldValue(fields, 'zxid') as bigint;
    const [request, proposal] = [`${session} ${fieldValue(fields, 'cxid')}`, `${follower.id} ${zxid}`];
    const isAnswer = name === 'ACK' || name === 'COMMIT';
    const cause = isAnswer ? this.#proposals.get(proposal) : this.#requests.get(request);
    const isCausedByHeartbeat = cause !== undefined && this.timeline.steps[cause]?.isHeartbeat;
    if (name === 'PROPOSAL' && operationName(fieldValue(fields, 'opcode') as number) === 'closeSession')
      this.#endings.set(zxid, session);
    const ended = name === 'COMMIT' ? this.#endings.get(zxid) : undefined;
    const isLost = this.unreachable.has(from) || this.unreachable.has(to);
    const id = this.timeline.add({
      kind: 'peer',
      from: laneOf(from),
      to: laneOf(to),
      name,
      gist: gistOf(packet),
      about: PACKETS[name] ?? 'The tour does not know this packet.',
      fields: explainFields(packet),
      changes: ended === undefined ? undefined : this.timeline.queues.sessionEnded(ended, zxid),
      isHeartbeat: name === 'PING' || name === 'SYNC' || isCausedByHeartbeat || undefined,
      isLost: isLost || undefined,
    });
    if (name === 'REQUEST') this.#requests.set(request, id);
    if (name === 'PROPOSAL') this.#proposals.set(proposal, id);
    const label = LABELS[name];
    if (label && cause !== undefined) this.timeline.link(cause, isAnswer ? 'Proposal' : 'Request', id, label);
  }
}

const LABELS: Record<string, string> = {
  REQUEST: 'Passed on',
  PROPOSAL: 'Proposal',
  ACK: 'Acknowledgement',
  COMMIT: 'Commit',
};
