// What a server needs to accept SASL DIGEST-MD5: a JAAS file with the users, and the properties that point to it.
import { checkString, wrongType } from '../client/api/arguments.js';

type Users = Readonly<Record<string, string>>;

/** JAAS replaces `${name}` with a system property, and has no escape for that. So a property stands for the dollar. */
const DOLLAR = 'zk-baton.dollar';
const ESCAPES: Record<string, string> = { '\\': '\\\\', '"': '\\"', '\n': '\\n', '\r': '\\r' };

export function checkSaslUsers(users: Users): Users {
  if (Object.prototype.toString.call(users) !== '[object Object]') {
    throw wrongType('saslUsers', 'an object of names and passwords', users);
  }
  for (const password of Object.values(users)) checkString('a password in saslUsers', password);
  return users;
}

export function jaasFile(users: Users): string {
  const options = Object.entries(users).map(
    ([name, password]) => `${quoted(`user_${name}`)}=${quoted(password.replaceAll('$', () => `\${${DOLLAR}}`))}`,
  );
  return `Server { org.apache.zookeeper.server.auth.DigestLoginModule required ${options.join(' ')}; };`;
}

export function saslProperties(jaasPath: string): Record<string, string> {
  return {
    'java.security.auth.login.config': jaasPath,
    'zookeeper.authProvider.sasl': 'org.apache.zookeeper.server.auth.SASLAuthenticationProvider',
    'zookeeper.fips-mode': 'false', // Newer servers refuse DIGEST-MD5 in that mode.
    [DOLLAR]: '$',
  };
}

function quoted(text: string): string {
  return `"${text.replace(/[\\"\n\r]/g, (character) => ESCAPES[character] as string)}"`;
}
