// A scenario that has a file store leaves one more file, `<name>.store.gz`. It holds the store's `files`, and what the
// release `read` of the scenario's sessions, which every later release must read from the same histories and files.
import { Buffer } from 'node:buffer';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';

const SUFFIX = '.store.gz';
/** The one scope of memory that scenarios use. */
export const SCOPE = 'acme';

export function storePath(folder, name) {
  return join(folder, name + SUFFIX);
}

/** @returns {{ name: string, files: Record<string, string>, read: any }[]} */
export function readStores(folder) {
  return readdirSync(folder)
    .filter((file) => file.endsWith(SUFFIX))
    .map((file) => ({
      name: file.slice(0, -SUFFIX.length),
      ...JSON.parse(gunzipSync(readFileSync(join(folder, file))).toString()),
    }));
}

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** Gives each file of a directory store in base64, by its key. */
export function filesIn(directory) {
  const keys = readdirSync(directory, { recursive: true }).filter((key) => statSync(join(directory, key)).isFile());
  return Object.fromEntries(keys.map((key) => [key, readFileSync(join(directory, key), 'base64')]));
}

/** Each byte is one character, so that any file survives JSON and a text can still be read. */
const textOf = (bytes) => Buffer.from(bytes).toString('latin1');

async function readTree(tree) {
  const withText = async (entry) => ({
    ...entry,
    ...(entry.type === 'file' && { text: textOf(await tree.read(entry.path)) }),
  });
  return { entries: await Promise.all((await tree.list()).map(withText)), diff: await tree.diff() };
}

async function readSession(session) {
  // These two come from the server's description of a run, and not from what is stored.
  const status = { ...(await session.status()), stalledSince: undefined, retry: undefined };
  const withText = async ({ id, name, mimeType, size, read }) => ({
    id,
    name,
    mimeType,
    size,
    text: textOf(await read()),
  });
  const shown = status.pending.filter(({ workspace }) => workspace);
  return {
    status,
    state: await session.state(),
    policy: await session.policy(),
    log: await collect(session.log()),
    export: await collect(session.export()),
    attachments: await Promise.all((await session.attachments()).map(withText)),
    workspace: status.hasWorkspace && (await readTree(await session.workspace())),
    requests: await Promise.all(shown.map(({ id }) => session.workspace({ request: id }).then(readTree))),
  };
}

/** Reads all that a client can of these sessions and of memory, as JSON. */
export async function readWhole(sessions, ids) {
  const read = { sessions: {}, memory: await sessions.memory(SCOPE).list() };
  for (const id of ids) read.sessions[id] = await readSession(sessions.session(id));
  return JSON.parse(JSON.stringify(read));
}
