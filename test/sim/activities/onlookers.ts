// Those who only look at a lock: `contenders`, `leader` and `observe`.
import { type Contender, Election, Lock } from '../../../src/index.js';
import { Caller, ENOUGH } from '../caller.js';
import { EventType } from '../model/tree.js';
import { type Activity, onEach } from './activity.js';

const PATH = '/locks/a';

export const ONLOOKERS: Activity = {
  weight: 1,
  start(stage, services) {
    const { world } = stage;
    const { ensemble, chroot } = world;
    /** Every contender that there has been, by its path and its token. */
    const sessions = new Map<string, bigint | undefined>();
    ensemble.commitListeners.add((_, { changes }) => {
      for (const { type, path, node } of changes)
        if (type === EventType.CREATED) sessions.set(`${path} ${node.stat.czxid}`, node.owner?.id);
    });
    const check = (caller: Caller, contenders: Contender[]): void => {
      for (const [index, { path, token, sessionId }] of contenders.entries()) {
        if (sessions.get(`${chroot}${path} ${token}`) !== sessionId) caller.fail('onlooker', `was told of ${path}`);
        if (path.slice(-10) < (contenders[index - 1]?.path.slice(-10) ?? ''))
          caller.fail('onlooker', 'got them out of order');
      }
    };
    return onEach(stage, async (client) => {
      const caller = await Caller.on(stage, client, 'onlooker');
      const election = new Election(caller.zk, PATH);
      const stop = new AbortController();
      let latest: Contender | null | undefined;
      let hasEnded = false;
      const observe = async (): Promise<void> => {
        for await (const leader of election.observe({ signal: stop.signal })) {
          if (latest !== undefined && leader?.path === latest?.path)
            caller.fail('onlooker', 'heard of one leader twice');
          check(caller, leader ? [leader] : []);
          latest = leader;
        }
      };
      const observing = observe()
        .catch(caller.excuse)
        .finally(() => {
          hasEnded = true;
        });
      services.push({
        client,
        discrepancy() {
          const isRight =
            hasEnded || (latest !== undefined && (!latest || ensemble.truth.nodes.has(chroot + latest.path)));
          return isRight ? null : `${caller.who} takes ${latest?.path} for the leader`;
        },
        close() {
          stop.abort(ENOUGH);
          return caller.attempt('the end of observe', observing);
        },
      });
      for (let count = 0; count < 4; count++) {
        await caller.pause(15);
        check(caller, (await caller.attempt('contenders', new Lock(caller.zk, PATH).contenders())) ?? []);
      }
    });
  },
};
