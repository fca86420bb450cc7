import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { LOOPBACK, reservePort } from '../../src/testing/ports.js';
import { makeScratch } from '../../src/testing/scratch.js';
import { until } from '../../src/testing/until.js';

export const REALM = 'BATON.TEST';

/** MIT's KDC on a loopback port, with a keytab for each principal. It asks no name server. */
export async function startKdc(principals: string[]) {
  const scratch = makeScratch();
  const { port, release } = await reservePort();
  const file = (name: string) => join(scratch.path, name);
  const keytabOf = (principal: string) => file(`${principal.replace('/', '-')}.keytab`);
  const address = `${LOOPBACK}:${port}`;
  const noLookups = ['dns_lookup_kdc', 'dns_lookup_realm', 'dns_uri_lookup', 'dns_canonicalize_hostname', 'rdns'];
  const config = file('krb5.conf');
  writeFileSync(
    config,
    `[libdefaults]
default_realm = ${REALM}
qualify_shortname = ""
udp_preference_limit = 1
${noLookups.map((name) => `${name} = false`).join('\n')}
[realms]
${REALM} = {
  kdc = ${address}
  database_name = ${file('database')}
  key_stash_file = ${file('stash')}
}
[kdcdefaults]
kdc_listen = ${address}
kdc_tcp_listen = ${address}
[logging]
default = FILE:${file('log')}
`,
  );
  const env = { PATH: `${process.env.PATH}:/usr/sbin`, KRB5_CONFIG: config, KRB5_KDC_PROFILE: config };
  const run = (program: string, ...args: string[]) => promisify(execFile)(program, args, { env });
  await run('kdb5_util', 'create', '-s', '-P', 'throwaway');
  for (const principal of principals) {
    await run('kadmin.local', '-p', 'admin', 'addprinc', '-randkey', principal);
    await run('kadmin.local', '-p', 'admin', 'ktadd', '-k', keytabOf(principal), principal);
  }

  const isListening = () => {
    const socket = connect(port, LOOPBACK);
    return once(socket, 'connect')
      .then(Boolean, () => false)
      .finally(() => socket.destroy());
  };
  let halt = async () => {};
  const launch = async () => {
    const daemon = spawn('krb5kdc', ['-n'], { env, stdio: 'ignore' });
    const exit = once(daemon, 'exit');
    halt = async () => void (await Promise.all([exit, daemon.kill('SIGKILL')]));
    await until('the KDC to listen', isListening);
  };
  await launch();
  return {
    config,
    file,
    keytabOf,
    launch,
    halt: () => halt(),
    async stop() {
      await halt();
      release();
      await scratch.remove();
    },
  };
}
