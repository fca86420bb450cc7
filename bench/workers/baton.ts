import { acquire } from '../../examples/textbook-lock.js';
import { clientOf } from '../../src/cli/bench/client.js';
import { connect } from '../../src/index.js';
import type { ReadingClient } from './reads.js';

export async function openBaton(address: string, kind: 'strict' | 'linger' | 'textbook'): Promise<ReadingClient> {
  const zk = (await connect(address)).setMaxListeners(0);
  return {
    ...clientOf(zk, kind === 'linger' ? { linger: true } : undefined),
    ...(kind === 'textbook' && { mutex: (directory: string) => ({ acquire: () => acquire(zk, directory) }) }),
    reader(path, onData, onError) {
      const onReply = ({ data }: { data: Buffer | null }): void => onData(data);
      return () => void zk.getData(path).then(onReply, onError);
    },
  };
}
