// zk-baton behind the checker's lines.
import { createInterface } from 'node:readline';
import { connect, type Grant, Lock, type ZooKeeper, ZooKeeperError } from 'zk-baton';

let zk: ZooKeeper;
let grant: Grant;

async function obey([command, path = '', second = '', third]: string[]): Promise<string> {
  switch (command) {
    case 'connect':
      zk = await connect(`${path}:${second}`, { sessionTimeoutMs: Number(third) });
      return `connected ${zk.sessionId}`;
    case 'create':
      await zk.create(path, second);
      return 'created';
    case 'list':
      return ['children', ...(await zk.getChildren(path))].join(' ');
    case 'wait':
      await new Promise((watch, reject) => {
        zk.getData(path, { watch }).catch((error) => (error.code === 'NO_NODE' ? watch(null) : reject(error)));
      });
      return 'changed';
    case 'lock':
      await grant?.release();
      grant = await new Lock(zk, path).acquire();
      grant.signal.addEventListener('abort', () => console.log('lost'));
      return 'locked';
    case 'unlock':
      await grant.release();
      return 'unlocked';
    default:
      throw new Error(`unknown command ${command}`);
  }
}

function explain(error: Error): string {
  return `error ${error instanceof ZooKeeperError && error.code === 'NODE_EXISTS' ? -110 : error.message}`;
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(await obey(line.split(' ')).catch(explain));
}
process.exit();
