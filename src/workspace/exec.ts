import type { Readable } from 'node:stream';
import { z } from 'zod';
import { durationMs } from '../definition/fields.js';
import type { ExecOptions, ExecResult, Sandbox, SandboxCommand } from '../definition/loop/workspace.js';
import { parseInput } from '../session/errors.js';
import { variables, withoutNul } from './sandboxes/child.js';

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** How long an output may stay open after its command has ended. Only a process that has got away could hold it. */
const DRAIN_MS = 5_000;

const commandFields = z.strictObject({
  argv: z.array(withoutNul, 'expected a program and its arguments, as an array').min(1),
  stdin: z.union([z.string(), z.custom<Uint8Array>((value) => ArrayBuffer.isView(value))]).optional(),
  env: variables,
  timeout: durationMs.default(600_000),
  maxOutputBytes: z
    .int()
    .positive()
    .default(64 * 1024 * 1024),
});

/** Keeps the head and the tail of a stream. */
class Output {
  readonly closed: Promise<unknown>;
  readonly #half: number;
  readonly #head: Buffer[] = [];
  readonly #tail: Buffer[] = [];
  #tailBytes = 0;
  #bytes = 0;

  constructor(stream: Readable, most: number) {
    this.#half = Math.ceil(most / 2);
    this.closed = new Promise((resolve) => stream.once('close', resolve).on('error', resolve));
    stream.on('data', (chunk: Buffer) => {
      this.#add(chunk);
    });
  }

  get isCut(): boolean {
    return this.#bytes > 2 * this.#half;
  }

  kept(): Buffer {
    if (!this.isCut) return Buffer.concat([...this.#head, ...this.#tail]);
    const note = Buffer.from(`\n[… cut here: the whole output is ${this.#bytes} bytes …]\n`);
    return Buffer.concat([...this.#head, note, Buffer.concat(this.#tail).subarray(-this.#half)]);
  }

  #add(chunk: Buffer): void {
    const room = Math.max(0, this.#half - this.#bytes);
    this.#bytes += chunk.length;
    if (room > 0) this.#head.push(chunk.subarray(0, room));
    if (chunk.length <= room) return;
    this.#tail.push(chunk.subarray(room));
    this.#tailBytes += chunk.length - room;
    while (this.#tailBytes - (this.#tail[0]?.length ?? 0) >= this.#half)
      this.#tailBytes -= this.#tail.shift()?.length ?? 0;
  }
}

/** Runs a command to its end or its time limit. If the signal aborts, it rejects once the command has been killed. */
export async function exec(
  sandbox: Sandbox,
  place: Omit<SandboxCommand, 'argv' | 'env'>,
  command: readonly string[],
  options: ExecOptions = {},
): Promise<ExecResult> {
  const parsed = parseInput('command', commandFields, { ...options, argv: command });
  place.signal.throwIfAborted();
  const limit = new AbortController();
  const signal = AbortSignal.any([place.signal, limit.signal]);
  const { stdin, stdout, stderr, exited } = sandbox.spawn({ ...place, argv: parsed.argv, env: parsed.env, signal });
  const [out, err] = [new Output(stdout, parsed.maxOutputBytes), new Output(stderr, parsed.maxOutputBytes)];
  // A command need not read its input.
  stdin.on('error', () => undefined).end(parsed.stdin);

  const timer = setTimeout(limit.abort.bind(limit), Math.min(parsed.timeout, LONGEST_TIMER_MS));
  const exitCode = await exited.finally(() => {
    clearTimeout(timer);
  });
  // What is already in a pipe is read before an immediate runs, even if the worker was frozen meanwhile.
  const drain = setTimeout(setImmediate, DRAIN_MS, () => [stdout, stderr].map((stream) => stream.destroy()));
  await Promise.all([out.closed, err.closed]);
  clearTimeout(drain);
  place.signal.throwIfAborted();
  const truncated = out.isCut || err.isCut;
  return { exitCode, stdout: out.kept(), stderr: err.kept(), timedOut: limit.signal.aborted, truncated };
}
