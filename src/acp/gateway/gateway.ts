import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { basename, dirname } from 'node:path';
import { quoted } from '../../definition/fields.js';
import type { Bill } from '../../definition/loop/harness.js';
import { Meter } from '../../definition/policy/meter.js';
import { InferenceError, type Model } from '../../messages/inference.js';
import type { ToolCall, Usage } from '../../messages/values.js';
import { isFields, parseJson } from '../../providers/pipeline/json.js';
import { judge, type Rules } from './policy.js';
import { refuse, relay, type Relayed, type Upstream } from './relay.js';

const REQUEST_MB = 64;
const MOST_CONNECTIONS = 32;
const MOST_REFUSALS = 8;
/** The requests for helper models that one step may make, and so by how many a budget can be passed. */
const HELPER_REQUESTS = 8;
/** The agent may try a failed request again, but after this many failures in a row the session's own retries take over. */
const MOST_FAILURES = 3;
const REMEMBERED_RESPONSES = 64;

/** The calls of the model's latest responses, oldest first, as it wrote them. */
export type Written = readonly (readonly ToolCall[])[];

interface Held extends Pick<Relayed, 'route' | 'model' | 'headers' | 'body' | 'response'> {
  readonly isMain: boolean;
}

interface Sent extends Pick<Held, 'model'> {
  readonly meter: Meter;
  ended?: { readonly usage: Usage | undefined; readonly isTurn: boolean };
}

async function bodyOf(request: IncomingMessage): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) <= REQUEST_MB * 2 ** 20) chunks.push(chunk);
  }
  return bytes <= REQUEST_MB * 2 ** 20 ? Buffer.concat(chunks).toString() : undefined;
}

/** One agent's way to its provider. It holds each request until a step admits it, and keeps count of what they use. */
export class Gateway {
  /** What the agent has in place of a key. It is good only here. */
  readonly token = `gateway-${randomBytes(16).toString('hex')}`;
  written: Written = [];
  /** Whether the main model's last response in this turn had calls. */
  expectsCalls?: boolean;
  /** Why the last request for the main model failed, if it did. */
  failure?: InferenceError;
  readonly #upstream: Upstream;
  readonly #rules: Rules;
  readonly #onChange: () => void;
  readonly #closed = new AbortController();
  readonly #server = createServer({ requestTimeout: 0, headersTimeout: 0 }, (request, response) => {
    // A suspended agent would find a kept connection closed.
    response.setHeader('connection', 'close');
    this.#receive(request, response).catch(() => response.destroy());
  });
  readonly #held = new Set<Held>();
  #folder?: number;
  #room = { main: 0, helper: 0 };
  #failures = 0;
  #sent: Sent[] = [];
  #refusals = new Set<string>();

  constructor(upstream: Upstream, rules: Rules, onChange: () => void) {
    this.#upstream = upstream;
    this.#rules = rules;
    this.#onChange = onChange;
    this.#server.maxConnections = MOST_CONNECTIONS;
  }

  get isBusy(): boolean {
    return this.#sent.some(({ ended }) => !ended);
  }

  get isHolding(): boolean {
    return this.#held.size > 0;
  }

  get hasGivenUp(): boolean {
    return this.#failures >= MOST_FAILURES;
  }

  get bill(): Bill {
    const requests = this.#sent.flatMap(({ model: { provider, name }, meter, ended }) => {
      const { usage, isTurn } = ended ?? { usage: meter.soFar, isTurn: false };
      return usage ? [{ provider, name, usage, isTurn }] : [];
    });
    return { requests, refusals: [...this.#refusals] };
  }

  clearBill(): void {
    [this.#sent, this.#refusals] = [[], new Set()];
  }

  async listen(path: string): Promise<void> {
    // A socket's path may have only about a hundred bytes, so the folder is named by a descriptor.
    this.#folder = openSync(dirname(path), 'r');
    await once(this.#server.listen(`/proc/self/fd/${this.#folder}/${basename(path)}`), 'listening');
  }

  /** Lets through this many responses of the main model, and a few of the helpers'. */
  admit(turns: number): void {
    this.#room = { main: turns, helper: HELPER_REQUESTS };
    this.#sendAdmitted();
  }

  /** Holds all requests from now on. */
  hold(): void {
    this.#room = { main: -Infinity, helper: 0 };
  }

  /** Forgets a turn that has ended, and the requests of one that was cancelled. */
  forget(): void {
    for (const { response, isMain } of this.#held) if (isMain) response.destroy();
    for (const held of this.#held) if (held.isMain) this.#held.delete(held);
    [this.failure, this.#failures, this.expectsCalls] = [undefined, 0, undefined];
  }

  async close(): Promise<void> {
    this.#closed.abort();
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#server.closeAllConnections();
    await closed;
    if (this.#folder !== undefined) closeSync(this.#folder);
  }

  async #receive(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { dialect } = this.#upstream;
    const { headers, method } = request;
    const url = new URL(request.url ?? '', 'http://gateway');
    // A sandbox with network shares the worker's loopback, where other processes could find the forwarder.
    const hasToken = Object.values(headers).some((value) => value?.includes(this.token));
    // Agents probe their provider and ask it to count tokens. They do without, so that is not worth an entry.
    if (method !== 'POST' || !hasToken || /count_?tokens$/i.test(url.pathname)) {
      refuse(
        response,
        hasToken ? 404 : 401,
        'The gateway takes only inference requests, with the key that the agent was given.',
      );
      return;
    }
    const text = await bodyOf(request);
    const body = parseJson(text ?? '');
    const route = dialect.route(url, isFields(body) ? body : {});
    const turnDown = (status: number, reason: string): void => {
      if (this.#refusals.size < MOST_REFUSALS) this.#refusals.add(reason);
      // Once the model has answered, a refusal is of a job on the side, such as a title.
      if (route && this.expectsCalls !== false)
        this.failure = new InferenceError('permanent', `The gateway refused a request. ${reason}`);
      refuse(response, status, reason);
    };
    if (!route) turnDown(404, `The path ${quoted([url.pathname])} is not one for inference.`);
    else if (!isFields(body)) turnDown(400, `The request must be a JSON object of at most ${REQUEST_MB} MB.`);
    else {
      const model = judge(this.#rules, dialect, route, body);
      if (typeof model === 'string') turnDown(400, model);
      // What is sent on is what was judged, whatever another parser would make of the text.
      else this.#hold({ route, model, headers, body: JSON.stringify(body), response, isMain: this.#isMain(model) });
    }
  }

  #isMain({ name }: Model): boolean {
    return name === this.#rules.model?.name || !this.#rules.helperModels.includes(name);
  }

  #hold(held: Held): void {
    if (held.response.destroyed) return;
    this.#held.add(held);
    held.response.once('close', () => this.#held.delete(held));
    this.#sendAdmitted();
  }

  #sendAdmitted(): void {
    for (const held of this.#held) {
      const kind = held.isMain ? 'main' : 'helper';
      if (this.#room[kind] <= 0) continue;
      this.#room[kind] -= 1;
      this.#held.delete(held);
      void this.#send(held);
    }
    this.#onChange();
  }

  async #send(held: Held): Promise<void> {
    const { model, body, response, isMain } = held;
    const meter = new Meter({ model, system: body, messages: [], tools: [] });
    const sent: Sent = { model, meter };
    this.#sent.push(sent);
    const left = new AbortController();
    response.once('close', () => {
      if (!response.writableEnded) left.abort();
    });
    try {
      const signal = AbortSignal.any([left.signal, this.#closed.signal]);
      const result = await relay(this.#upstream, { ...held, meter, signal, onData: this.#onChange });
      sent.ended = { usage: meter.total(result ?? { turn: { text: '', calls: [] }, stop: 'answer' }), isTurn: isMain };
      const calls = result?.turn.calls ?? [];
      this.written = [...this.written, calls].slice(-REMEMBERED_RESPONSES);
      if (isMain) [this.failure, this.#failures, this.expectsCalls] = [undefined, 0, calls.length > 0];
    } catch (error) {
      sent.ended = { usage: meter.soFar, isTurn: false };
      if (isMain) [this.failure, this.#failures] = [error as InferenceError, this.#failures + 1];
      if (isMain && !this.hasGivenUp) this.#room.main += 1;
    }
    this.#sendAdmitted();
  }
}
