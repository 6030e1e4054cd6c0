import { SessionError } from '../../browser/api.js';
import type { FileChange, FileInfo } from '../../client/read/file-changes.js';
import type { ErrorBody } from '../../http/errors.js';
import type { Page } from '../../http/workspace-routes.js';
import { api, pathOf, send } from './api.js';

/** A pending request's diff, or one between two offsets of the log. */
export type DiffOf = { readonly request: string } | { readonly since?: number; readonly at?: number };

/** As JSON, a path also survives an address if its name is not UTF-8. */
function queryOf(path: string): string {
  return `path=${encodeURIComponent(JSON.stringify(path))}`;
}

export function listFiles(id: string, path: string, from: number, signal: AbortSignal): Promise<Page<FileInfo>> {
  return api.get(pathOf(id, `files?${queryOf(path)}&from=${from}`), signal);
}

export function fileHref(id: string, path: string): string {
  return `.${pathOf(id, `files/content?${queryOf(path)}`)}`;
}

/** Gives null for a file that is not UTF-8 text. */
export async function readText(id: string, path: string, signal: AbortSignal): Promise<string | null> {
  const response = await send(fileHref(id, path), { signal });
  if (!response.ok) throw new SessionError(((await response.json()) as { error: ErrorBody }).error);
  const bytes = new Uint8Array(await response.arrayBuffer());
  try {
    return bytes.includes(0) ? null : new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return null;
  }
}

export function readDiff(id: string, of: DiffOf, signal: AbortSignal): Promise<Page<FileChange>> {
  if ('request' in of) return api.get(pathOf(id, `requests/${encodeURIComponent(of.request)}/diff`), signal);
  const query = Object.entries(of).map(([name, value]) => `${name}=${value}`);
  return api.get(pathOf(id, `diff?${query.join('&')}`), signal);
}
