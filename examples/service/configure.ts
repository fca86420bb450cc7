// Sets the configuration of every replica: tsx examples/service/configure.ts '{"jobIntervalMs":200}'
import { parseArgs } from 'node:util';
import { connect, ZooKeeperError } from 'zk-baton';
import { CONFIG_PATH, parseConfig } from './config.js';

const { values: flags, positionals } = parseArgs({
  options: { zookeeper: { type: 'string', default: '127.0.0.1:2181' } },
  allowPositionals: true,
});
if (positionals.length !== 1) throw new TypeError('give the configuration as one JSON object, in quotes');
const text = JSON.stringify(parseConfig(positionals[0] as string));

const zk = await connect(flags.zookeeper);
try {
  await zk.create(CONFIG_PATH, text, { parents: true }).catch((error: unknown) => {
    if (error instanceof ZooKeeperError && error.code === 'NODE_EXISTS') return zk.setData(CONFIG_PATH, text);
    throw error;
  });
  console.log(`${CONFIG_PATH} is now ${text}`);
} finally {
  await zk.close();
}
