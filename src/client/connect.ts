import { exists } from '../protocol/operations.js';
import { ZooKeeper } from './api/zookeeper.js';
import { ignore, onAbort } from './callbacks.js';
import { doubtAbout } from './connect-string.js';
import { CLOSED, rejectionWith, toError } from './errors.js';
import type { LinkObserver } from './link.js';
import { type ConnectOptions, readSettings } from './options.js';
import type { Host } from './session/host.js';
import { nodeHost } from './session/node-host.js';
import { Session } from './session/session.js';

/** Opens a session on one of the servers in `a:2181,b:2181,[::1]:2181/chroot`. */
export function connect(connectString: string, options: ConnectOptions = {}): Promise<ZooKeeper> {
  return connectOn(nodeHost, connectString, options);
}

/** @internal */
export function connectOn(host: Host, connectString: string, options: ConnectOptions): Promise<ZooKeeper> {
  return new Promise((resolve, reject) => {
    const settings = readSettings(connectString, options, host);
    const { signal } = options;
    signal?.throwIfAborted();

    const session = new Session(settings);
    const { connectTimeoutMs } = settings;
    // A server has been reached, and the client can do without the configuration for now.
    const isGoodEnough = (): boolean => session.isConnected && !doubtAbout(session.chroot.prefix);
    const timedOut = (): void => (isGoodEnough() ? succeed() : void session.close(session.whyNotConnected()));
    const timer = connectTimeoutMs === Infinity ? undefined : host.setTimer(timedOut, connectTimeoutMs);
    const stopListening = signal ? onAbort(signal, () => session.close(CLOSED)) : ignore;
    const stopWaiting = (): void => {
      timer?.cancel();
      stopListening();
      session.unobserve(observer);
      session.afterConfigRead(ignore);
    };
    const succeed = (): void => {
      stopWaiting();
      resolve(new ZooKeeper(session));
    };
    const observer: LinkObserver = {
      // The first call then finds the hops counted, and a server that serves only those who log in has said so.
      connected: () => session.afterConfigRead(() => checkChroot(session, succeed)),
      disconnected: ignore,
      expired: ignore,
      closed(failure): void {
        stopWaiting();
        if (signal?.aborted) reject(signal.reason);
        else resolve(rejectionWith(toError(failure, 'connect')));
      },
    };
    session.observe(observer);
    session.start();
  });
}

/** Closes the session if its chroot is a slip of the clipboard. Any other chroot need not exist yet. */
function checkChroot(session: Session, passed: () => void): void {
  const path = session.chroot.prefix;
  const doubt = doubtAbout(path);
  if (!doubt) passed();
  else {
    session.send(exists, { path, watch: false }, (failure) => {
      if (!failure || failure.code === 'NO_AUTH') passed();
      else void session.close(failure.code === 'NO_NODE' ? doubt : failure);
    });
  }
}
