import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { Route } from './visit.js';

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

function fileRoute(path: string, file: string, type: string): Route {
  return {
    method: 'GET',
    path,
    async serve(visit) {
      await visit.permit({ action: 'console' });
      const root = dirname(createRequire(import.meta.url).resolve('longloop/package.json'));
      const headers = {
        'content-type': `${type}; charset=utf-8`,
        'content-security-policy': POLICY,
        'cross-origin-opener-policy': 'same-origin',
        'cross-origin-resource-policy': 'same-origin',
        // The address may hold a token. `no-referrer` would also blank the `Origin` of our own posts.
        'referrer-policy': 'same-origin',
      };
      return new Response(await readFile(join(root, 'dist/src/console', file)), { headers });
    },
  };
}

/** The page's address has no closing slash, so its relative addresses resolve against `basePath`. */
export const CONSOLE_ROUTES: readonly Route[] = [
  fileRoute('/console', 'index.html', 'text/html'),
  fileRoute('/console/main.js', 'main.js', 'text/javascript'),
  fileRoute('/console/main.css', 'main.css', 'text/css'),
];
