import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { int, sized } from '../../../rig/bytes.js';
import { Op } from '../../../rig/frames.js';
import { handshake } from '../../../rig/session.js';
import { Xid } from '../../../src/protocol/headers.js';
import { CreateMode, Permission } from '../../../src/protocol/records.js';
import { LOOPBACK } from '../../../src/testing/ports.js';

/** A client that makes a lock node and from then on only pings, as most clients do. Resolves to its way to stop. */
export async function holdAndPing(port: number, directory: string, timeout: number): Promise<() => void> {
  const socket = connect({ port, host: LOOPBACK, noDelay: true });
  socket.write(handshake({ timeout }));
  await once(socket, 'data');
  const openAcl = [int(1), int(Permission.ALL), sized('world'), sized('anyone')];
  const body = [
    sized(`${directory}/_c_${randomUUID()}-lock-`),
    sized('A'),
    ...openAcl,
    int(CreateMode.EPHEMERAL_SEQUENTIAL),
  ];
  socket.write(sized(int(1), int(Op.create), ...body));
  await once(socket, 'data');
  const timer = setInterval(() => socket.write(sized(int(Xid.PING), int(Op.ping))), timeout / 3);
  socket.on('error', () => {}).once('close', () => clearInterval(timer));
  return () => void socket.destroy();
}
