import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import type { NodeData } from '../src/protocol/bodies.js';
import { FrameSplitter } from '../src/protocol/frames.js';
import { connectRequest, connectResponse } from '../src/protocol/handshake.js';
import { replyHeader, requestHeader } from '../src/protocol/headers.js';
import { closeSession, getData } from '../src/protocol/operations.js';
import { Writer } from '../src/protocol/writer.js';
import { LOOPBACK } from '../src/testing/ports.js';

/** Answers every getData with `node`, a whole read's worth in one write, so that a client's own costs stand out. */
export async function startCannedServer(node: NodeData): Promise<{ address: string; stop(): void }> {
  const server = createServer({ noDelay: true }, (socket) => answer(socket, node));
  await once(server.listen(0, LOOPBACK), 'listening');
  return { address: `${LOOPBACK}:${(server.address() as AddressInfo).port}`, stop: () => server.close() };
}

function answer(socket: Socket, node: NodeData): void {
  const writer = new Writer();
  let isOpen = false;
  let isClosing = false;
  const frames = new FrameSplitter(2 ** 20, (frame) => {
    writer.beginFrame();
    if (isOpen) {
      const { xid, type } = requestHeader.read(frame);
      replyHeader.write(writer, { xid, zxid: node.stat.mzxid, err: 0 });
      if (type === getData.opcode) getData.response.write(writer, node);
      isClosing = type === closeSession.opcode;
    } else {
      connectResponse.write(writer, { ...connectRequest.read(frame), sessionId: 1n, passwd: Buffer.alloc(16) });
      isOpen = true;
    }
    writer.endFrame();
  });
  socket.on('error', () => {}); // Some clients hang up without waiting for their last reply.
  socket.on('data', (chunk) => {
    frames.push(chunk);
    socket.write(writer.take());
    if (isClosing) socket.end();
  });
}
