// The short suite on the official images. It needs a Docker engine on this machine.
import { GenericContainer, type StartedTestContainer, Wait } from 'testcontainers';
import { afterAll, beforeAll, describe } from 'vitest';
import { connect } from '../../src/index.js';
import { shortSuite } from './short-suite.js';

const CLIENT_PORT = 2181;

describe.each(['3.5', '3.6', '3.7', '3.8', '3.9'])('zookeeper:%s', (release) => {
  let container: StartedTestContainer;
  const server = () => ({ port: container.getMappedPort(CLIENT_PORT), hasPersistentWatches: release !== '3.5' });

  beforeAll(async () => {
    container = await new GenericContainer(`zookeeper:${release}`)
      .withExposedPorts(CLIENT_PORT)
      .withWaitStrategy(Wait.forListeningPorts())
      .start();
    // The port is open before the server serves.
    await (await connect(`127.0.0.1:${server().port}`, { connectTimeoutMs: 60_000 })).close();
  }, 300_000);
  afterAll(() => container?.stop());

  shortSuite(server);
});
