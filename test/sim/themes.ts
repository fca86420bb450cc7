// Faults picked evenly from some forty kinds seldom meet. So most runs keep to a few that belong together.

export interface Theme {
  /** How often it is picked, beside the others. */
  readonly weight: number;
  /** Picked evenly, so a kind that is named twice comes twice as often. By default all kinds, by their weights. */
  readonly faults?: readonly string[];
  /** How many chains of faults a run may have. Default 2 to 4. */
  readonly chains?: readonly number[];
  /** The most faults in a chain. Default 3. */
  readonly chainLength?: number;
  /** By default any. */
  readonly contests?: readonly string[];
  /** Most callers try, time out or abort. */
  readonly isImpatient?: boolean;
  /** The chance that every session has room for only a few nodes. */
  readonly cramped?: number;
  /** The chance that a session has a small budget, but one that is enough for a lock's first waiter. Default 0.1. */
  readonly budgeted?: number;
  /** Every round trip takes from T/32 to T/14. */
  readonly isDistant?: boolean;
  /** A crowd comes in place of the usual callers. */
  readonly crowd?: true;
  /** Where the tick allows it the ensemble has an observer. The first client reaches only the last server. */
  readonly hasObserver?: boolean;
  /** The chances, of which a run picks one, that a holder writes. */
  readonly writeChances?: readonly number[];
  /** The chance that a run has an activity. Default 0.3. */
  readonly activityChance?: number;
  /** One name, or one balancer, stands for all the servers. */
  readonly hasOneAddress?: boolean;
  /** The system's uptime counts whole seconds. */
  readonly hasCoarseUptime?: boolean;
  /** How many ticks T may be. */
  readonly ticks?: readonly number[];
  /** Every client has a small `maxResponseBytes`. */
  readonly hasReplyLimit?: boolean;
}

export const THEMES: Record<string, Theme> = {
  anything: { weight: 60, chains: [1, 1, 1, 2, 2, 3] },
  errands: { weight: 34, chains: [0] },
  calm: { weight: 8, chains: [0], contests: ['linger', 'linger', 'reentrant', 'multi-lock', 'read-write-lock'] },
  'lost-writes': {
    weight: 10,
    faults: ['reply-lost', 'request-stranded', 'replies-dropped', 'follower-lagging', 'link-cut', 'logs-stalled'],
  },
  fenced: {
    weight: 8,
    faults: [
      'reply-lost',
      'request-stranded',
      'request-lost',
      'node-deleted',
      'session-expired',
      'link-silenced',
      'number-reused',
    ],
    writeChances: [0.7],
  },
  'fenced-names': {
    weight: 2,
    faults: ['number-reused'],
    contests: ['keyed-lock'],
    writeChances: [0.7],
    activityChance: 0,
  },
  'new-paths': {
    weight: 5,
    activityChance: 0,
    faults: [
      'containers-swept',
      'containers-swept',
      'reply-lost',
      'request-stranded',
      'replies-dropped',
      'directory-deleted',
      'aborted',
    ],
    contests: ['new-paths'],
    isImpatient: true,
  },
  'shared-abort': {
    weight: 3,
    activityChance: 0,
    faults: ['aborted-together'],
    chains: [1],
    contests: ['multi-lock', 'read-write-lock', 'election'],
  },
  recipes: {
    weight: 16,
    faults: [
      'reply-lost',
      'reply-lost',
      'request-stranded',
      'replies-dropped',
      'link-cut',
      'session-expired',
      'node-deleted',
      'follower-lagging',
      'killed',
      'closed',
    ],
    chains: [0, 1, 1, 2],
    activityChance: 1,
  },
  'reused-names': {
    weight: 12,
    faults: [
      'number-reused',
      'number-reused',
      'namesake-made',
      'directory-deleted',
      'replies-dropped',
      'replies-dropped',
      'stalled',
      'backlog-full',
      'node-deleted',
    ],
    contests: [
      'keyed-lock',
      'keyed-lock',
      'keyed-lock',
      'keyed-lock',
      'keyed-lock',
      'owner-lock',
      'lock',
      'multi-lock',
    ],
  },
  garbled: { weight: 6, faults: ['reply-malformed', 'request-garbled', 'aborted'], isImpatient: true },
  oversized: { weight: 2, faults: ['node-bloated', 'node-bloated', 'reply-lost'], hasReplyLimit: true },
  throttling: {
    weight: 8,
    faults: ['throttled', 'throttled', 'throttled', 'unwatch-throttled', 'node-deleted', 'backlog-full'],
    contests: ['semaphore', 'semaphore', 'read-write-lock', 'keyed-lock', 'owner-lock', 'linger', 'multi-lock'],
  },
  cramped: {
    weight: 6,
    chains: [0, 0, 1],
    contests: ['read-write-lock', 'semaphore', 'linger', 'multi-lock'],
    cramped: 1,
  },
  bursts: { weight: 2, activityChance: 0, faults: ['burst'], chains: [1], contests: ['read-write-lock'], cramped: 1 },
  'long-lines': { weight: 1, activityChance: 0, faults: ['burst'], chains: [3], contests: ['lock'], budgeted: 1 },
  distant: {
    weight: 3,
    faults: ['throttled', 'throttled', 'throttled', 'link-cut'],
    chains: [0, 1, 2, 3],
    contests: ['multi-lock', 'multi-lock', 'keyed-lock', 'semaphore', 'read-write-lock'],
    cramped: 0.5,
    isDistant: true,
  },
  'distant-cramped': {
    weight: 1,
    faults: ['burst'],
    chains: [1],
    contests: ['multi-lock'],
    cramped: 1,
    isDistant: true,
  },
  crawling: { weight: 2, activityChance: 0, faults: ['link-crawling'], chains: [1], chainLength: 1 },
  lingering: {
    weight: 5,
    activityChance: 0,
    faults: ['stalled-in-turn', 'stalled-in-turn', 'node-snatched'],
    chains: [1],
    chainLength: 1,
    contests: ['linger'],
  },
  pauses: { weight: 10, faults: ['stalled', 'stalled', 'stalled', 'suspended', 'wall-clock-stepped'], chains: [1, 2] },
  operator: {
    weight: 8,
    faults: ['node-written', 'node-revoked', 'node-deleted', 'watched-node-deleted', 'backlog-full', 'delete-refused'],
  },
  partitions: {
    weight: 6,
    faults: ['server-isolated', 'observer-starved', 'follower-unheard'],
    chains: [1, 1, 2],
    hasObserver: true,
  },
  observer: { weight: 2, activityChance: 0, faults: ['observer-starved-idle'], chains: [1], hasObserver: true },
  'news-cut-off': { weight: 4, activityChance: 0, faults: ['cut-before-news'], chains: [1], chainLength: 1 },
  'news-held-up': {
    weight: 3,
    activityChance: 0,
    faults: ['cut-before-news'],
    chains: [1],
    chainLength: 1,
    hasObserver: true,
  },
  'worst-tick': {
    weight: 3,
    activityChance: 0,
    faults: ['cut-before-news'],
    chains: [1],
    chainLength: 1,
    hasObserver: true,
    ticks: [2],
  },
  deposed: { weight: 3, activityChance: 0, faults: ['leader-deposed'], chains: [1], chainLength: 1 },
  outage: { weight: 5, activityChance: 0, faults: ['brief-outage'], chains: [1], chainLength: 1 },
  'one-address': {
    weight: 2,
    activityChance: 0,
    faults: ['server-dark'],
    chains: [1],
    chainLength: 1,
    hasOneAddress: true,
  },
  'coarse-uptime': {
    weight: 2,
    faults: ['suspended', 'suspended', 'wall-clock-stepped', 'link-silenced'],
    hasCoarseUptime: true,
  },
  thaw: { weight: 2, activityChance: 0, faults: ['stalled-when-idle'], chains: [1], chainLength: 1 },
  'late-writes': {
    weight: 8,
    faults: ['write-overtaken', 'write-overtaken', 'write-overtaken', 'aborted'],
    chains: [1, 2],
    hasObserver: true,
    ticks: [4, 8],
    writeChances: [0, 0.7],
  },
  'waiter-deleted': { weight: 3, activityChance: 0, faults: ['waiter-deleted'], chains: [1], chainLength: 1 },
  closing: { weight: 2, faults: ['closed-behind-writes', 'closed'], chains: [1, 2] },
  load: { weight: 4, faults: ['reads-flood', 'writes-flood', 'jobs-back-to-back', 'hiccup'], chains: [1] },
  swelling: { weight: 2, activityChance: 0, faults: ['reads-swell'], chains: [1], chainLength: 1 },
  overload: {
    weight: 1,
    chains: [0, 0, 1],
    contests: ['lock', 'lock', 'semaphore', 'read-write-lock', 'multi-lock', 'linger'],
    crowd: true,
    budgeted: 0.7,
  },
};

export const THEME_DECK = Object.entries(THEMES).flatMap(([name, { weight }]) => Array<string>(weight).fill(name));
