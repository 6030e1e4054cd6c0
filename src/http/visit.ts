import type { Context } from 'hono';
import { z } from 'zod';
import type { Session } from '../client/session.js';
import type { Memory } from '../messages/memory.js';
import { errorText } from '../messages/text.js';
import { parseInput } from '../session/errors.js';
import { identifier } from '../session/protocol/inputs.js';
import { HttpError } from './errors.js';
import type { Access, Action, Grant, Settings } from './options.js';
import { isForm, readForm, type Form } from './form.js';

export interface Admitted {
  readonly session: Session;
  readonly grant: Grant;
  /** What `authorize` was asked. */
  readonly access: Access;
}

export interface Route {
  readonly method: 'GET' | 'POST';
  readonly path: string;
  /** Returns a response, or a value to send as JSON. */
  readonly serve: (visit: Visit) => Promise<unknown>;
}

/** One request. A route can reach a session only through `admit`, so none can forget to ask `authorize`. */
export class Visit {
  readonly request: Request;
  readonly settings: Omit<Settings, 'sessions' | 'authorize'>;
  readonly #settings: Settings;
  readonly #context: Context;
  /** A copy from which we read the body, so that `authorize` can read it too, as a webhook's signature needs. */
  readonly #copy?: Request;

  constructor(settings: Settings, context: Context) {
    this.settings = this.#settings = settings;
    this.#context = context;
    this.request = context.req.raw;
    if (this.request.method !== 'POST') return;
    refuseCrossSite(this.request, settings.origins);
    // A form is streamed. A copy that nobody reads would keep all of it in memory.
    if (isForm(this.request)) return;
    this.#refuseOver(Number(this.request.headers.get('content-length')), BASE64_GROWTH);
    this.#copy = this.request.clone();
  }

  param(name: string): string {
    return parseInput(name, identifier, this.#context.req.param(name));
  }

  /** Parses the query string, in which only `label` may repeat. */
  query<T>(schema: z.ZodType<T>): T {
    const { req } = this.#context;
    const label = req.queries('label');
    return parseInput('query', schema, { ...req.query(), ...(label && { label }) });
  }

  /** The path before the id of one of a session's attachments. */
  linksOf({ id }: Session): string {
    const mount = MOUNT.exec(this.request.headers.get('x-forwarded-prefix') ?? '')?.[1] ?? '';
    return `${mount}${this.settings.basePath}/sessions/${encodeURIComponent(id)}/attachments/`;
  }

  /** Reads a post of `multipart/form-data` up to its first file. It is undefined for any other post. */
  async form(): Promise<Form | undefined> {
    return isForm(this.request) ? readForm(this.request, this.settings.maxBodyBytes) : undefined;
  }

  /** Asks `authorize` about one session, and gives a handle that is held to the grant's loop and context. */
  async admit(action: Action, sessionId = this.param('id'), requested?: Access['requested']): Promise<Admitted> {
    const access = { action, sessionId, ...(requested && { requested }) };
    const grant = await this.permit(access);
    const { loop, context, labels } = grant;
    return { access, grant, session: this.#settings.sessions.session(sessionId, { loop, context, labels }) };
  }

  async admitToList(): Promise<{ sessions: Pick<Settings['sessions'], 'list' | 'silenceOfWorkers'>; grant: Grant }> {
    return { grant: await this.permit({ action: 'list' }), sessions: this.#settings.sessions };
  }

  /** A grant must name the scope, so that an `authorize` which goes only by `context` opens nobody's memory. */
  async admitToMemory(action: 'readMemory' | 'writeMemory', scope: string): Promise<Memory> {
    const grant = await this.permit({ action, scope });
    if (grant.scope === scope) return this.#settings.sessions.memory(scope, { actor: grant.actor });
    throw new HttpError(403, 'forbidden', `You are not allowed the action "${action}" in this scope.`);
  }

  async permit(access: Access): Promise<Grant> {
    const grant = await this.#settings.authorize(this.request, access);
    if (isGrant(grant)) return grant;
    throw new HttpError(403, 'forbidden', `You are not allowed the action "${access.action}" here.`);
  }

  /** Asks `authorize` what it would say to a post with an empty body. Undefined is a no. */
  async wouldPermit(access: Access): Promise<Grant | undefined> {
    const { url, headers, signal } = this.request;
    const request = new Request(url, { method: 'POST', headers, signal, body: '{}' });
    const grant = await this.#settings.authorize(request, { ...access, dryRun: true });
    return isGrant(grant) ? grant : undefined;
  }

  /** Reads and parses the body, once. An empty one reads as `{}`. */
  async body<T>(schema: z.ZodType<T>): Promise<T> {
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    // Cancelling one of two copies of a body waits for the other, so we only stop reading.
    for await (const chunk of this.#copy?.body?.values({ preventCancel: true }) ?? []) {
      chunks.push(chunk as Uint8Array);
      this.#refuseOver((bytes += (chunk as Uint8Array).length), BASE64_GROWTH);
    }
    if (
      (bytes > 0 || isForm(this.request)) &&
      !/^application\/json\s*(;|$)/i.test(this.request.headers.get('content-type') ?? '')
    ) {
      throw new HttpError(
        415,
        'invalid_input',
        'Send the body as JSON, with the header Content-Type: application/json.',
      );
    }
    const { json, encoded } = bytes === 0 ? { json: {}, encoded: 0 } : parseJson(Buffer.concat(chunks));
    this.#refuseOver(bytes - encoded / 4, encoded > 0 ? ROOM_BESIDE_FILES : 1);
    return parseInput('body', schema, json);
  }

  /** The limit counts a file at its own size, and not at that of its base64. */
  #refuseOver(bytes: number, allowance: number): void {
    const limit = this.settings.maxBodyBytes;
    if (bytes <= limit * allowance) return;
    const wayOut = 'Larger files can be posted as multipart/form-data.';
    throw new HttpError(413, 'too_large', `The body, with its files, is over the limit of ${limit} bytes. ${wayOut}`);
  }
}

/** A `Response` or an `Error` that is returned by mistake is an object too, and must not count as consent. */
function isGrant(value: unknown): value is Grant {
  const prototype: unknown = typeof value === 'object' && value !== null && Object.getPrototypeOf(value);
  return prototype === null || (!!prototype && Object.getPrototypeOf(prototype) === null);
}

/** A file of just the limit's size needs some JSON around it. */
const ROOM_BESIDE_FILES = 1.01;
const BASE64_GROWTH = (4 / 3) * ROOM_BESIDE_FILES;
/** The prefix that Express or a proxy has taken off the path. */
const MOUNT = /^((?:\/[\w.~@%-]+)*)\/?$/;

/** `authorize` is asked again this often about an open stream, so that it can revoke access. */
export const GRANT_MS = 10 * 60_000;

const MOST_ITEMS = 1_000;

/** Checks a list's length before its items. zod's own `max` comes after them, and it makes an issue for each bad one. */
export function bounded<T>(list: z.ZodType<T>): z.ZodType<T> {
  const isShort = (value: unknown): boolean => !Array.isArray(value) || value.length <= MOST_ITEMS;
  return z.custom(isShort, `must hold at most ${MOST_ITEMS} items`).pipe(list);
}

export const wholeNumber = z
  .string()
  .regex(/^\d{1,15}$/, 'must be a whole number')
  .transform(Number);

/** The characters of base64 in the parts of a body: those of a message or an event, or of a chat's messages. */
function encodedIn(value: unknown, depth = 5): number {
  if (typeof value !== 'object' || value === null || depth === 0) return 0;
  const { type, data, url } = value as Partial<Record<string, unknown>>;
  const file =
    typeof type === 'string'
      ? (data ?? (typeof url === 'string' && url.startsWith('data:') ? url : undefined))
      : undefined;
  return typeof file === 'string'
    ? file.length
    : Object.values(value).reduce((sum: number, inner) => sum + encodedIn(inner, depth - 1), 0);
}

function parseJson(bytes: Uint8Array): { json: unknown; encoded: number } {
  try {
    const json: unknown = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
    return { json, encoded: encodedIn(json) };
  } catch (error) {
    throw new HttpError(400, 'invalid_input', `Invalid body: it is not JSON (${errorText(error)}).`);
  }
}

/**
 * A browser sends its cookies with a post from any site, so `authorize` alone would let that site act. Browsers say
 * where a post comes from in `Sec-Fetch-Site`, or over plain HTTP only in `Origin`. Other clients send neither.
 */
function refuseCrossSite({ headers, url }: Request, origins: readonly string[]): void {
  const [site, origin] = [headers.get('sec-fetch-site'), headers.get('origin')];
  if (origin !== null && origins.includes(origin)) return;
  const host = headers.get('host') ?? new URL(url).host;
  const isOwnOrigin = origin === null || (URL.canParse(origin) && new URL(origin).host === host);
  if (site === null ? isOwnOrigin : site === 'same-origin') return;
  throw new HttpError(403, 'cross_site', "A page of another origin may not post here. See the handler's `origins`.");
}
