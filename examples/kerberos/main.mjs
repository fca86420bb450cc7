// Logs in with Kerberos, and writes a node that only this principal can read. See README.md.
import { connect, Permission } from 'zk-baton';
import { gssapi } from './gssapi.mjs';

const zk = await connect(process.env.ZK_CONNECT ?? 'localhost:2181', { sasl: { mechanism: gssapi } });
try {
  const { id } = (await zk.whoAmI()).find(({ scheme }) => scheme === 'sasl');
  const acl = [{ perms: Permission.ALL, scheme: 'sasl', id }];
  const { path } = await zk.create('/kerberos-example-', 'a secret', { acl, ephemeral: true, sequential: true });
  console.log(`logged in as ${id}, and read ${(await zk.getData(path)).data}`);
} finally {
  await zk.close();
}
