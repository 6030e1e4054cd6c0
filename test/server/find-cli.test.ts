import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { findTemporalCli } from '../../src/server/find-cli.js';
import { scratchFolders } from './probes.js';

// The SDK's download is replaced, so that no test here can reach the network.
const createLocal = jest.fn<(options: any) => Promise<unknown>>();
jest.unstable_mockModule('@temporalio/testing', () => ({ TestWorkflowEnvironment: { createLocal } }));

const folder = scratchFolders();
const original = process.env;
let bin: string;
let cache: string;

beforeEach(() => {
  bin = folder();
  process.env = { PATH: bin, XDG_CACHE_HOME: folder() };
  cache = join(process.env.XDG_CACHE_HOME!, 'longloop');
  createLocal.mockReset().mockRejectedValue(new Error('no network'));
});
afterEach(() => {
  process.env = original;
});

function script(directory: string, name: string, body = ''): string {
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${body}\n`, { mode: 0o755 });
  return join(directory, name);
}

const WORKING_CONDA = `echo "$@" >> "$0.calls"; sleep 0.3; mkdir -p "$5/bin"; cp "$0" "$5/bin/temporal"`;

test('prefers TEMPORAL_CLI_PATH, then PATH, then the cache', async () => {
  const cached = script(cache, 'temporal');
  expect(await findTemporalCli()).toBe(cached);
  const onPath = script(bin, 'temporal');
  expect(await findTemporalCli()).toBe(onPath);
  process.env.TEMPORAL_CLI_PATH = script(folder(), 'mine');
  expect(await findTemporalCli()).toBe(process.env.TEMPORAL_CLI_PATH);
});

test('refuses a TEMPORAL_CLI_PATH that is no executable, rather than use another', async () => {
  script(bin, 'temporal');
  process.env.TEMPORAL_CLI_PATH = bin;
  await expect(findTemporalCli()).rejects.toMatchObject({ code: 'no_server', message: expect.stringContaining(bin) });
});

test('installs from conda-forge once for callers that ask together', async () => {
  const conda = script(bin, 'mamba', WORKING_CONDA);
  const onProgress = jest.fn();
  const found = await Promise.all([findTemporalCli({ onProgress }), findTemporalCli({ onProgress })]);
  expect(found).toEqual([join(cache, 'temporal'), join(cache, 'temporal')]);
  expect(readFileSync(`${conda}.calls`, 'utf8')).toMatch(/^create .* --channel conda-forge temporalio-cli\n$/);
  expect(onProgress).toHaveBeenCalledWith('Fetching it with mamba.');
  expect(readdirSync(cache)).toEqual(['temporal']);
  expect(createLocal).not.toHaveBeenCalled();
});

test("falls back on the SDK's download, and caches that", async () => {
  script(bin, 'conda', 'exit 1');
  createLocal.mockImplementation(async ({ server }) => {
    script(server.executable.downloadDir, 'temporal-sdk-typescript-1.28.0', '# from the SDK');
    return { teardown: async () => undefined };
  });
  expect(readFileSync(await findTemporalCli(), 'utf8')).toContain('from the SDK');
  expect(readdirSync(cache)).toEqual(['temporal']);
});

test('failing all, gives each cause and the way out, and caches nothing', async () => {
  script(bin, 'micromamba', `${WORKING_CONDA}; echo 'disk full' >&2; exit 1`);
  await expect(findTemporalCli()).rejects.toMatchObject({
    code: 'no_server',
    message: expect.stringMatching(/micromamba: disk full; the Temporal SDK: no network.*TEMPORAL_CLI_PATH/),
  });
  expect(readdirSync(cache)).toEqual([]);
});
