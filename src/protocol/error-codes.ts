/** The `err` of a reply: its name, and what it means for the caller. */
const ERRORS = [
  [-1, 'SYSTEM_ERROR', 'the server failed internally; see its log'],
  [-2, 'RUNTIME_INCONSISTENCY', 'the server found its state inconsistent'],
  [-3, 'DATA_INCONSISTENCY', 'the server found its data inconsistent'],
  [-4, 'CONNECTION_LOSS', 'the connection dropped'],
  [-5, 'MARSHALLING_ERROR', 'the server could not decode the request'],
  [-6, 'UNIMPLEMENTED', 'the server is too old for this operation, or has it switched off'],
  [-7, 'OPERATION_TIMEOUT', 'the server timed the operation out'],
  [-8, 'BAD_ARGUMENTS', 'the server refused the arguments'],
  [-12, 'UNKNOWN_SESSION', 'the server does not know the session'],
  [-13, 'NEW_CONFIG_NO_QUORUM', 'too few servers of the new configuration are connected and up to date'],
  [-14, 'RECONFIG_IN_PROGRESS', 'another reconfiguration is under way'],
  [-100, 'API_ERROR', 'the server refused the request'],
  [-101, 'NO_NODE', 'the node, or the parent of a node to be created, does not exist'],
  [
    -102,
    'NO_AUTH',
    "the ACL does not allow it; check this client's credentials, and that a digest id uses the server's digestAlg",
  ],
  [-103, 'BAD_VERSION', 'the node has another version; read it again'],
  [-108, 'NO_CHILDREN_FOR_EPHEMERALS', 'an ephemeral node cannot have children'],
  [-110, 'NODE_EXISTS', 'the node already exists'],
  [-111, 'NOT_EMPTY', 'the node has children'],
  [-112, 'SESSION_EXPIRED', 'the session has expired'],
  [-113, 'INVALID_CALLBACK', 'the callback is invalid'],
  [-114, 'INVALID_ACL', 'the ACL is empty, is malformed, or uses the scheme "auth" without credentials'],
  [-115, 'AUTH_FAILED', 'the server refused the credentials'],
  [-118, 'SESSION_MOVED', 'the session has moved to another server'],
  [-119, 'NOT_READ_ONLY', 'the server is in read-only mode'],
  [
    -120,
    'EPHEMERAL_ON_LOCAL_SESSION',
    'a local session cannot own ephemeral nodes; the servers have localSessionsEnabled, and need localSessionsUpgradingEnabled=true too',
  ],
  [-121, 'NO_WATCHER', 'there is no such watch'],
  [-122, 'REQUEST_TIMEOUT', 'the request timed out'],
  [-123, 'RECONFIG_DISABLED', 'the ensemble runs without reconfigEnabled=true'],
  [-124, 'SESSION_CLOSED_REQUIRE_AUTH', 'the server admits only authenticated clients; give sasl or auth'],
  [-125, 'QUOTA_EXCEEDED', 'a quota on the path would be exceeded'],
  [-127, 'THROTTLED', 'the server is overloaded and did not run the request; repeat it after a pause'],
] as const;

export type ServerErrorCode = (typeof ERRORS)[number][1];

export interface ServerError {
  readonly code: ServerErrorCode;
  readonly reason: string;
}

const byNumber = new Map<number, ServerError>(ERRORS.map(([err, code, reason]) => [err, { code, reason }]));

export function serverError(err: number): ServerError {
  return byNumber.get(err) ?? { code: 'SYSTEM_ERROR', reason: `the server answered with the unknown error ${err}` };
}
