import { z } from 'zod';
import type { FileChange, FileInfo } from '../client/read/file-changes.js';
import { jsonBytes } from '../messages/text.js';
import { wholeNumber, type Route, type Visit } from './visit.js';

const PAGE_ITEMS = 1_000;
const PAGE_BYTES = 4 * 1024 * 1024;
const PATCH_BYTES = 1024 * 1024;
const FILE_BYTES = 32 * 1024 * 1024;

export interface Page<Item> {
  readonly items: readonly Item[];
  /** How many there are on all pages. */
  readonly total: number;
  /** The `from` of the next page, if there is one. */
  readonly next?: number;
}

/** An address cannot hold a name that is not UTF-8, so a path may also be given as a JSON string. */
const path = z.string().transform((text, context) => {
  try {
    return text.startsWith('"') ? (JSON.parse(text) as string) : text;
  } catch {
    context.addIssue('must be a JSON string if it starts with a quote');
    return z.NEVER;
  }
});
const offset = wholeNumber.optional();

function pageOf<Item>(all: readonly Item[], from = 0): Page<Item> {
  const items: Item[] = [];
  let bytes = 0;
  for (const item of all.slice(from, from + PAGE_ITEMS)) {
    if ((bytes += jsonBytes(item)) > PAGE_BYTES && items.length > 0) break;
    items.push(item);
  }
  const next = from + items.length;
  return { items, total: all.length, ...(next < all.length && { next }) };
}

async function listFiles(visit: Visit): Promise<Page<FileInfo>> {
  const { session } = await visit.admit('inspect');
  const query = visit.query(z.strictObject({ path: path.optional(), at: offset, from: offset }));
  const tree = await session.workspace({ at: query.at });
  return pageOf(await tree.list(query.path, { recursive: false }), query.from);
}

/** A file is the model's, so it is only ever served as bytes to save. No page can show it or load it as a script. */
async function readFile(visit: Visit): Promise<Response> {
  const { session } = await visit.admit('inspect');
  const query = visit.query(z.strictObject({ path, at: offset }));
  const tree = await session.workspace({ at: query.at });
  const name = query.path.replace(/^.*\//s, '').replace(/[^\w.-]/g, '_');
  const headers = {
    'content-type': 'application/octet-stream',
    'content-disposition': `attachment; filename="${name.slice(-200)}"`,
    'content-security-policy': "sandbox; default-src 'none'",
    ...(visit.settings.origins.length === 0 && { 'cross-origin-resource-policy': 'same-origin' }),
  };
  return new Response(new Uint8Array(await tree.read(query.path, { maxBytes: FILE_BYTES })), { headers });
}

async function diff(visit: Visit): Promise<Page<FileChange>> {
  const { session } = await visit.admit('inspect');
  const { since, at, from } = visit.query(z.strictObject({ since: offset, at: offset, from: offset }));
  const tree = await session.workspace({ at });
  return pageOf(await tree.diff({ since, patchBytes: PATCH_BYTES }), from);
}

/** It takes no `since`, with which `decide` could read files that the request is not about. */
async function requestDiff(visit: Visit): Promise<Page<FileChange>> {
  const { session } = await visit.admit('decide');
  const { from } = visit.query(z.strictObject({ from: offset }));
  const tree = await session.workspace({ request: visit.param('requestId') });
  return pageOf(await tree.diff({ patchBytes: PATCH_BYTES }), from);
}

export const WORKSPACE_ROUTES: readonly Route[] = [
  { method: 'GET', path: '/sessions/:id/files', serve: listFiles },
  { method: 'GET', path: '/sessions/:id/files/content', serve: readFile },
  { method: 'GET', path: '/sessions/:id/diff', serve: diff },
  { method: 'GET', path: '/sessions/:id/requests/:requestId/diff', serve: requestDiff },
];
