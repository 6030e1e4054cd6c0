import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Action, Grant } from './options.js';
import type { Route, Visit } from './visit.js';

export interface Allowed {
  readonly actions: readonly Action[];
  /** Who the log would say has adopted a change. */
  readonly actor?: string;
}

export interface Workers {
  /** For how long no worker has asked for work. It is absent if the server does not say. */
  readonly silentMs?: number;
}

/** The actions on a session for which the page has a control. */
const CONTROLS: readonly Action[] = [
  'send',
  'decide',
  'answer',
  'settle',
  'cancelWait',
  'interrupt',
  'resume',
  'adopt',
  'close',
  'fork',
];

/** The page may run its own script and call its own server. Its only images are attachments, from that server. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  "img-src 'self' data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

/** Each read is spelt out, since only then does the build of Next.js take the file along. */
const FILES = {
  'index.html': () => readFile(new URL('../console/index.html', import.meta.url)),
  'main.js': () => readFile(new URL('../console/main.js', import.meta.url)),
  'main.css': () => readFile(new URL('../console/main.css', import.meta.url)),
};

function readBuilt(file: keyof typeof FILES): Promise<Buffer<ArrayBuffer>> {
  if (!import.meta.url.endsWith('.ts')) return FILES[file]();
  // This module runs from its source, as in the tests.
  return readFile(join(dirname(fileURLToPath(import.meta.url)), '../../dist/src/console', file));
}

function fileRoute(path: string, file: keyof typeof FILES, type: string): Route {
  return {
    method: 'GET',
    path,
    async serve(visit) {
      await visit.permit({ action: 'console' });
      const headers = {
        'content-type': `${type}; charset=utf-8`,
        'content-security-policy': POLICY,
        'cross-origin-opener-policy': 'same-origin',
        'cross-origin-resource-policy': 'same-origin',
        // The address may hold a token. `no-referrer` would also blank the `Origin` of our own posts.
        'referrer-policy': 'same-origin',
      };
      return new Response(await readBuilt(file), { headers });
    },
  };
}

/** This only hides controls, and each command is authorized when it comes. So a control stays if `authorize` throws. */
async function allowed(visit: Visit): Promise<Allowed> {
  const { id: sessionId } = (await visit.admit('inspect')).session;
  const grants = await Promise.all(
    CONTROLS.map((action) => visit.wouldPermit({ action, sessionId }).catch((): Grant => ({}))),
  );
  return { actions: CONTROLS.filter((_, index) => grants[index]), actor: grants[CONTROLS.indexOf('adopt')]?.actor };
}

async function workers(visit: Visit): Promise<Workers> {
  const { sessions } = await visit.admitToList();
  return { silentMs: await sessions.silenceOfWorkers() };
}

/** The page's address has no closing slash, so its relative addresses resolve against `basePath`. */
export const CONSOLE_ROUTES: readonly Route[] = [
  fileRoute('/console', 'index.html', 'text/html'),
  fileRoute('/console/main.js', 'main.js', 'text/javascript'),
  fileRoute('/console/main.css', 'main.css', 'text/css'),
  { method: 'GET', path: '/console/workers', serve: workers },
  { method: 'POST', path: '/console/sessions/:id/allowed', serve: allowed },
];
