/**
 * The process that owns an embedded server. It is detached, so a terminal's Ctrl-C reaches neither. Each user holds a
 * connection to its socket, which the operating system closes however that user ends. The first connection starts the
 * server and the end of the last one stops it.
 */
import { rm, writeFile } from 'node:fs/promises';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from '@temporalio/client';
import { z } from 'zod';
import { errorText } from '../messages/text.js';
import { startDevServer, type DevServer } from './dev-server.js';
import { FILES, readRecord } from './directory.js';
import type { Greeting } from './embedded.js';

const keeperArguments = z.tuple([z.string(), z.string(), z.coerce.number().optional()]);
const [directory, socketPath, askedPort] = keeperArguments.parse(process.argv.slice(2));
const record = join(directory, FILES.server);
const users = new Set<Socket>();
let server: Promise<DevServer> | undefined;
let stopping = false;

async function start(): Promise<DevServer> {
  const orphansPort = await killOrphan();
  const port = askedPort ?? orphansPort;
  const [dbFile, files] = [join(directory, FILES.database), join(directory, FILES.store)];
  const started = await startDevServer({ dbFile, files, port, ui: true });
  await writeFile(record, JSON.stringify({ pid: started.pid, port: Number(started.address.split(':')[1]) }));
  void started.exited.then(stop);
  return started;
}

/**
 * Kills the server that a killed keeper left running, because two servers must not share a database. Returns its port,
 * so that the new server can take it and the old one's users can go on. After a reboot the recorded pid may belong to
 * another program, so nothing is killed unless Temporal answers on the recorded port. The old server's users hold no
 * connection to this keeper, so the new server does not wait for them to end.
 */
async function killOrphan(): Promise<number | undefined> {
  const orphan = await readRecord(record, z.object({ pid: z.int().min(2), port: z.int() }));
  if (!orphan || !signal(orphan.pid, 0) || !(await answers(orphan.port))) return undefined;
  signal(orphan.pid, 'SIGKILL');
  for (let tries = 0; tries < 50 && signal(orphan.pid, 0); tries++) await sleep(100);
  return orphan.port;
}

function signal(pid: number, name: 'SIGKILL' | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

async function answers(port: number): Promise<boolean> {
  try {
    await (await Connection.connect({ address: `127.0.0.1:${port}`, connectTimeout: '3s' })).close();
    return true;
  } catch {
    return false;
  }
}

async function greet(user: Socket): Promise<void> {
  server ??= start();
  const greeting = await server.then(
    ({ address, uiUrl = '' }): Greeting => ({ address, uiUrl }),
    (error: unknown): Greeting => ({ error: errorText(error) }),
  );
  user.write(`${JSON.stringify(greeting)}\n`, () => {
    if ('error' in greeting) void stop();
  });
}

/** Stops the server and exits. Remaining connections close only with the exit, which tells users that the database is free. */
async function stop(): Promise<void> {
  if (stopping) return;
  stopping = true;
  try {
    await (await server)?.stop();
    if (server) await rm(record, { force: true });
  } finally {
    listener.close();
    process.exit();
  }
}

function leave(user: Socket): void {
  if (!users.delete(user)) return;
  if (users.size > 0) user.destroy();
  else void stop();
}

// Only the owner may read the database or connect to the socket.
process.umask(0o077);

const listener = createServer({ allowHalfOpen: true }, (user) => {
  const onGone = (): void => {
    leave(user);
  };
  user.on('end', onGone).on('error', onGone).resume();
  if (stopping) return;
  users.add(user);
  void greet(user);
}).listen(socketPath, () => {
  // The command that forked this process may have died before it could connect.
  const stopIfUnused = (): void => {
    if (users.size === 0) void stop();
  };
  process.once('disconnect', stopIfUnused).send?.('listening', (error: Error | null) => {
    if (error) stopIfUnused();
  });
});

process.on('SIGTERM', () => void stop());
