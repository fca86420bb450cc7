// The suite that test/containers runs on the official images, here on the local server, which needs no Docker.
import { shortSuite } from './containers/short-suite.js';
import { useServer } from './support/fixture.js';

const rig = useServer();
shortSuite(() => ({ port: rig.server.port, hasPersistentWatches: true }));
