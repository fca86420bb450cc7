// The SASL mechanism GSSAPI (RFC 4752), on the npm package `kerberos`. Copy this file into your program.
import kerberos from 'kerberos';

/** One byte for "no security layer", which is all that ZooKeeper offers, and three for its buffer size. */
const NO_SECURITY_LAYER = Buffer.of(1, 0, 0, 0);

/** For `sasl: { mechanism: gssapi }`. `host` must be the name in the server's principal, `zookeeper/host@REALM`. */
export async function gssapi({ host }) {
  const client = await kerberos.initializeClient(`zookeeper@${host}`, {
    mechOID: kerberos.GSS_MECH_OID_KRB5,
    // The server has to prove who it is too.
    flags: kerberos.GSS_C_MUTUAL_FLAG | kerberos.GSS_C_SEQUENCE_FLAG,
  });
  return {
    isComplete: false,
    async step(challenge) {
      const token = challenge.toString('base64');
      if (!client.contextComplete) return Buffer.from((await client.step(token)) ?? '', 'base64');
      // The last challenge offers security layers. Unwrapping it checks that it is the server's.
      await client.unwrap(token);
      const choice = await client.wrap(NO_SECURITY_LAYER.toString('base64'), {});
      this.isComplete = true;
      return Buffer.from(choice, 'base64');
    },
  };
}
