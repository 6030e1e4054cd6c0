/**
 * `npm run conformance -- <dir>...` replays recorded provider traffic through the adapters, over HTTP, whole and in
 * odd-sized chunks. It checks that a response is read rightly, and that its replay data is in the next request.
 * A directory has the subfolders that `FOLDERS` names, and they hold:
 *
 *   <case>.sse             a response body
 *   <case>.expected.json   its `text`, `reasoning`, `refusal`, `calls`, `stop`, `usage`, `error` and `mustReplay` strings
 *   <case>.error.json      `{ status, headers, body }`; failures.ts gives the expected class, by name
 */
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Protocol } from '../support/provider.js';
import { checkError, checkStream } from './checks.js';

const FOLDERS: Record<string, Protocol> = {
  'openai-responses': 'openai',
  'openai-chat': 'openaiCompatible',
  anthropic: 'anthropic',
  google: 'google',
};

const roots = process.argv.slice(2);
const casesIn = (root: string) =>
  Object.entries(FOLDERS)
    .filter(([folder]) => existsSync(join(root, folder)))
    .flatMap(([folder, protocol]) =>
      readdirSync(join(root, folder))
        .filter((file) => /\.(sse|error\.json)$/.test(file))
        .map((file) => ({ name: join(root, folder, file), protocol })),
    );
const cases = roots.flatMap(casesIn);

if (roots.length === 0 || roots.some((root) => casesIn(root).length === 0)) {
  console.error('Usage: npm run conformance -- <dir>...');
  console.error(`Each directory must hold recordings in one of these folders: ${Object.keys(FOLDERS).join(', ')}.`);
  process.exit(2);
}

let failed = 0;
for (const { name, protocol } of cases) {
  try {
    await (name.endsWith('.sse') ? checkStream : checkError)(protocol, name);
    console.log(`ok    ${name}`);
  } catch (error) {
    failed++;
    console.log(`FAIL  ${name}\n${String(error).replace(/^/gm, '      ')}`);
  }
}
console.log(`${cases.length - failed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
