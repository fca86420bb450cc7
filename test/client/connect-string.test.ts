import { expect, test } from 'vitest';
import { formatEndpoint, parseConnectString } from '../../src/client/connect-string.js';

test.each([
  ['a:1,b:2', 'a:1,b:2'],
  ['  a:1 , b : 2 \n', 'a:1,b:2'],
  ['a:1 b:2', 'a:1,b:2'],
  ['a,b', 'a:2181,b:2181'],
  ['a:1,', 'a:1'],
  ['a:1/', 'a:1'],
  ['a:1,a:1', 'a:1'],
  ['a:1,/app/', 'a:1/app'],
  ['a:1 /app/x, ', 'a:1/app/x'],
  ['zk://a:1,b/app', 'a:1,b:2181/app'],
  ['ZK://a:1,zk://b:2', 'a:1,b:2'],
  ['[::1],[fe80::1%eth0]:2182', '[::1]:2181,[fe80::1%eth0]:2182'],
  ['zk-0.zk_hs.svc.:2181/订单', 'zk-0.zk_hs.svc.:2181/订单'],
  ['a:1/team@home', 'a:1/team@home'],
])('%j means %s', (typed, meaning) => {
  const { endpoints, chroot } = parseConnectString(typed);
  expect(endpoints.map(formatEndpoint).join(',') + chroot.prefix).toBe(meaning);
});

test.each([
  ['', /names no server/],
  [' , /app', /names no server/],
  [undefined, /must be a string/],
  ['::1', /brackets/],
  ['[nonsense]:1', /no IPv6 address/],
  ['a:', /port from 1/],
  ['a:0', /port from 1/],
  ['a:70000', /port from 1/],
  ['a:http', /port from 1/],
  ['2181', /no host name/],
  ['a:1;b:2', /commas/],
  ['http://a:1', /only prefix/],
  ['a:1/app,b:1/app', /once, after the last server/],
  ['a:1/app//x', /empty segment/],
])('%j is refused with its cause', (typed, cause) => {
  expect(() => parseConnectString(typed)).toThrow(cause);
});

test.each(['zk://bob:hunter2@a:1', 'bob:hunter2/x@a:1/app'])(
  'the password in %j is refused and not repeated',
  (typed) => {
    expect(() => parseConnectString(typed)).toThrow(/^(?!.*hunter2).*cannot hold credentials/);
  },
);
