// What the page says about each operation and each field.
import type { DecodedFrame } from '../decoder.js';
import type { Field } from '../fields.js';
import { failureOf, isHeartbeat } from '../reading.js';

const OPERATIONS: Record<string, string> = {
  connect: 'The handshake opens a session or resumes one. It is the first frame each way, and has no header.',
  ping: 'A ping keeps an idle session alive. One server answers it alone, so the answer does not prove that the session lives.',
  event: 'The server speaks unasked: something that this connection watches has changed. It does not say to what.',
  create: 'Makes a node. The reply has the path that was made, with its number if the node is sequential.',
  create2: 'Makes a node. The reply has the path that was made, with its number if it is sequential, and its Stat.',
  createContainer: 'Makes a node that the server deletes some time after its last child has gone.',
  createTTL: 'Makes a node that the server deletes once it has been childless and unchanged for a time.',
  delete: 'Deletes a node that has no children. The reply is a bare header.',
  exists: "Reads a node's Stat. It is the only read that sets its watch even if the node is missing.",
  getData: "Reads a node's data and Stat. Its watch fires once, when the node is changed or deleted.",
  setData: "Replaces a node's data, and raises its version by one.",
  getACL: 'Reads who may do what to a node.',
  setACL: 'Replaces the list of who may do what to a node.',
  getChildren: "Lists a node's children. Its watch fires once, when one comes or goes, or the node is deleted.",
  getChildren2: "Lists a node's children, and reads its Stat too.",
  sync: 'Lets this server catch up with its leader before it answers. No majority is asked.',
  multi: 'A transaction: all of its operations are applied under one zxid, or none is.',
  multiRead: 'Several reads in one frame. Each succeeds or fails by itself.',
  reconfig: 'Changes which servers make up the ensemble.',
  checkWatches: 'Asks whether this connection has such a watch.',
  removeWatches: "Removes this connection's watches on a path.",
  addWatch: 'Sets a watch that stays after it has fired.',
  setWatches: 'Watches end with a connection, so a new one sets them again. Missed events come before the reply.',
  setWatches2: 'As setWatches, which sets watches again on a new connection, with the persistent ones too.',
  auth: 'Adds an identity to this connection.',
  sasl: 'One step of a SASL login.',
  getEphemerals: "Lists this session's ephemeral nodes.",
  getAllChildrenNumber: 'Counts the nodes below a path, at every depth.',
  whoAmI: 'Lists the identities that this connection has.',
  closeSession: 'Ends the session now. All its ephemeral nodes go in one transaction.',
};

/** Heartbeats that are more than a ping. */
const PROOFS: Record<string, string> = {
  sync: 'A round trip to the leader that is not logged. zk-baton uses it to learn that its server is still in contact.',
  multi:
    "A transaction that only checks changes nothing, but needs a majority. zk-baton proves a lock's lease with it.",
  getData: "The list of servers. zk-baton learns from it whether its server votes, which shortens a lease's proof.",
};

const FIELDS: Record<string, string> = {
  length: 'How many bytes of this frame follow. Like every number here it is big-endian and signed.',
  xid: 'Numbers a request, and comes back in its reply. Reserved: -1 event, -2 ping, -4 auth, -8 setWatches.',
  zxid: "The last transaction that this server had applied: the leader's epoch in four bytes, then a counter. An event may have -1.",
  err: '0 for success. Otherwise the error, and as a rule no body follows.',
  type: 'The opcode. It says how to read the rest of the frame, and the reply, which does not repeat it.',
  protocolVersion: 'Always 0.',
  lastZxidSeen: 'The latest transaction that the client has seen. A server that is behind it hangs up.',
  timeOut:
    'The session timeout in milliseconds. The client asks and the server decides. An answer of 0 means "expired".',
  sessionId: 'Names the session. Its first byte is the id of the server that made it. 0 asks for a new one.',
  passwd: "The session's password, which a client needs to resume it. It is zeros for a new session.",
  readOnly: 'Whether the client accepts, or the server is, one that has lost its majority and only answers reads.',
  path: "A node's path: four bytes of length, then UTF-8. A sequential create appends ten digits to it.",
  data: "The node's data: four bytes of length, then any bytes. The length -1 means null.",
  watch: 'Whether to send one event when what was read here changes.',
  version: 'Apply this only if the node is at this version. -1 means any.',
  flags:
    'The kind of node. An ephemeral one ends with its session, and a sequential one gets the next number of its parent.',
  ttl: 'For how many milliseconds the node may stay unchanged and childless.',
  acl: 'How many access rules follow. Each is permissions, a scheme and an id.',
  perms: 'Bits: 1 read, 2 write, 4 create children, 8 delete children, 16 change the rules. 31 is all of them.',
  scheme: 'How an identity is established, such as world, ip, digest, sasl or x509.',
  id: 'Who is meant, in the terms of the scheme. Under world the only id is "anyone".',
  children: "A child's name without its parent's path. They come in no order.",
  czxid: "A node's Stat starts here, with the transaction that created it. For a lock node this is the fencing token.",
  mzxid: "The transaction that last set the node's data.",
  ctime: "When the node was created, in Unix milliseconds by the leader's clock.",
  mtime: 'When its data was last set, in Unix milliseconds.',
  cversion: 'Counts the changes to its list of children.',
  aversion: 'Counts the changes to its access rules.',
  ephemeralOwner: 'The session that the node ends with, or 0.',
  dataLength: 'The size of its data in bytes.',
  numChildren: 'How many children it has.',
  pzxid: 'The transaction that last changed its list of children.',
  state: 'Always 3, "connected". Clients make up the other states themselves.',
  done: 'False before each entry of a multi, and true in the header that ends the list.',
  mode: '0 watches this node, and 1 everything below it too.',
  relativeZxid: 'The last transaction that the client saw. A watch whose node has changed since fires at once.',
  dataWatches: 'A node that is watched for a change or its deletion.',
  existWatches: 'A missing node that is watched for its creation.',
  childWatches: 'A node whose list of children is watched.',
  persistentWatches: 'A node with a watch that stays. What it missed is not replayed.',
  persistentRecursiveWatches: 'A tree with a watch that stays. What it missed is not replayed.',
  auth: 'The credentials. Under digest they are user:password, in the clear.',
  token: 'A message of the SASL mechanism.',
  prefixPath: 'Only paths that start with this text are listed.',
  ephemerals: 'The path of an ephemeral node of this session.',
  totalNumber: 'How many nodes there are below the path.',
  clientInfo: 'How many identities follow.',
  authScheme: 'How this identity was established.',
  user: 'Its name under that scheme.',
  joiningServers: 'The servers to add, or null.',
  leavingServers: 'The ids of the servers to remove, or null.',
  newMembers: 'A whole new list of servers, or null.',
  curConfigId: 'Apply this only to this version of the configuration. -1 means any.',
  undecoded:
    'These bytes could not be decoded. They were passed on unchanged, and are not kept: they may hold a secret.',
};

export function explainFrame(frame: DecodedFrame): string {
  const about = (isHeartbeat(frame) && PROOFS[frame.name]) || OPERATIONS[frame.name] || 'The tracer cannot read this.';
  const failure = failureOf(frame);
  return failure ? `${about} This one was answered with ${failure}.` : about;
}

export function explainField({ name: operation, fields }: DecodedFrame, index: number): string {
  const field = fields[index] as Field;
  const [before, after] = [fields[index - 1]?.name, fields[index + 1]?.name];
  // Some names mean different things in different places.
  if (field.name === 'version' && before === 'mtime') return "Counts the changes to the node's data.";
  if (field.name === 'err' && before === 'done')
    return "This entry's error, or 0. It is -1 in a request and in the last header.";
  if (field.name === 'err' && before === 'err')
    return 'The error again. In a failed multi, entries before the culprit have 0, and those after it -2.';
  if (field.name === 'type' && before !== 'xid') {
    if (after === 'done') return "This entry's opcode. -1 marks a failed result, or the end of the list.";
    if (operation === 'event') return 'What happened: 1 created, 2 deleted, 3 data changed, 4 children changed.';
    return operation === 'auth' ? 'Always 0.' : 'Which watches: 1 on children, 2 on data, 3 any.';
  }
  return explainByName(field);
}

export function explainByName({ name, kind }: Field): string {
  if (kind === 'count' && name !== 'acl' && name !== 'clientInfo') return `How many ${name} follow.`;
  const about = FIELDS[name] ?? '';
  return kind === 'secret' ? `${about} Its bytes are not in this file.` : about;
}
