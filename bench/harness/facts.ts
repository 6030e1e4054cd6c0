import { readFile } from 'node:fs/promises';
import { availableParallelism, cpus, machine, totalmem, type } from 'node:os';
import { gzipSync } from 'node:zlib';
import type { Client } from '@temporalio/client';
import { z } from 'zod';
import { pageText } from '../workers/reading.js';
import { nodeVersion, PEER } from './install.js';
import type { Lab } from './lab.js';
import { at, range } from './lists.js';
import { ROOT } from './scratch.js';
import { figure, type Row, type Table } from './table.js';

const manifest = z.object({ version: z.string().optional(), dependencies: z.record(z.string(), z.string()) });

async function readManifest(folder: URL): Promise<z.infer<typeof manifest>> {
  return manifest.parse(JSON.parse(await readFile(new URL('package.json', folder), 'utf8')));
}

export async function machineFacts(client: Client, node: string): Promise<Row[]> {
  const { serverVersion } = await client.workflowService.getSystemInfo({});
  const sdk = await readManifest(new URL('node_modules/@temporalio/worker/', ROOT));
  const memory = `${figure(totalmem() / 2 ** 30)} GiB`;
  return [
    ['Machine', `${availableParallelism()} cores (${at(cpus(), 0).model}), ${memory}, ${type()} ${machine()}`],
    ['Node', `${await nodeVersion(node)} in workers, ${process.versions.node} in the client`],
    ['Temporal', `dev server ${serverVersion} on a SQLite file, SDK ${sdk.version ?? ''}`],
  ];
}

export async function setup({ client, options }: Lab): Promise<Table> {
  const { dependencies } = await readManifest(PEER);
  const peer = ['@temporalio/ai-sdk', 'ai', '@temporalio/worker'].map(
    (name) => `\`${name}\` ${dependencies[name] ?? ''}`,
  );
  const text = range(100).map(pageText).join('');
  return {
    title: 'Setup',
    method: options.quick
      ? '**A quick run: the sizes are tiny, so the figures and verdicts mean nothing.**'
      : 'A step is an instant model turn and a tool that returns 4,096 bytes. The server is tuned unless a row says otherwise.',
    head: ['Part', 'Used'],
    rows: [
      ...(await machineFacts(client, options.node)),
      ['Peer', peer.join(', ')],
      ['Tool text', `seeded prose; gzip takes 100 results to ${figure((100 * gzipSync(text).length) / text.length)}%`],
    ],
  };
}
