import { createHash, randomUUID } from 'node:crypto';
import type { Dialect, Reply, SeenMessage, SeenRequest, Turn } from './types.js';

export function seen(role: SeenMessage['role'], fields: Partial<SeenMessage> = {}): SeenMessage {
  return { role, text: '', calls: [], signatures: [], media: [], ...fields };
}

/** One unnamed SSE event. */
export const data = (value: object): string => `data: ${JSON.stringify(value)}\n\n`;

/** One SSE event, named after its type. */
export const event = (value: { type: string; [key: string]: unknown }): string =>
  `event: ${value.type}\n${data(value)}`;

/** The MIME type of a data URL; any other URL as it is. */
export const mediaOf = (url: string): string => /^data:([^;]+);base64,/.exec(url)?.[1] ?? url;

export const halves = (text: string): string[] => {
  const characters = Array.from(text);
  return [characters.splice(0, characters.length / 2).join(''), characters.join('')];
};

/** Names what a turn at `position` is bound to. It is part of that turn's signature and call ids. */
function stamp(request: SeenRequest, position: number, dialect: Dialect): string {
  const prefix = dialect.bindsPrefix ? [request.system, request.tools, request.messages.slice(0, position)] : [];
  const bound = JSON.stringify([request.protocol, request.model, prefix]);
  return createHash('sha256').update(bound).digest('hex').slice(0, 12);
}

const nonce = (): string => randomUUID().slice(0, 8);

export function planTurn(reply: Reply, request: SeenRequest, dialect: Dialect): Turn {
  const mark = reply.signed ? stamp(request, request.messages.length, dialect) : '';
  return {
    chunks: [reply.text ?? []].flat(),
    calls: (reply.calls ?? []).map(({ id = `call_${mark}${nonce()}`, name, arguments: input = {} }) => ({
      id: id ?? undefined,
      name,
      arguments: typeof input === 'string' ? input : JSON.stringify(input),
    })),
    reasoning: reply.reasoning,
    signature: reply.signed ? `sig+${mark}/${nonce()}abc` : undefined,
    usage: { input: 10, output: 5, cached: 0, thought: 0, ...reply.usage },
    stop: reply.stop,
  };
}

function isWellFormed(value: unknown): boolean {
  if (typeof value === 'string') return value.isWellFormed();
  return typeof value !== 'object' || value === null || Object.entries(value).flat().every(isWellFormed);
}

function pairingFault(messages: SeenMessage[]): string | undefined {
  let open: string[] = [];
  for (const message of [...messages, seen('user')]) {
    if (message.role === 'tool') {
      if (open.shift() !== message.callId) return `The tool result ${message.callId} does not follow its call`;
    } else if (open.length > 0) return `The tool call ${open[0]} has no result`;
    else open = message.calls.map((call) => call.id);
  }
  return undefined;
}

function signatureFault(request: SeenRequest, dialect: Dialect): string | undefined {
  for (const [position, { signatures, calls }] of request.messages.entries()) {
    if (signatures.length === 0 && !calls.some((call) => /^call_[\da-f]{20}$/.test(call.id))) continue;
    const mark = stamp(request, position, dialect);
    if (signatures.some((signature) => !signature.startsWith(`sig+${mark}/`))) {
      return `Invalid signature in message ${position}: it is bound to a different conversation or model`;
    }
    if (signatures.length === 0 && calls.some((call) => call.id.includes(mark))) {
      return `Message ${position} lacks the signed reasoning that came with its calls`;
    }
  }
  return undefined;
}

export function repeatedIdFault({ messages }: SeenRequest): string | undefined {
  const ids = messages.flatMap((message) => message.calls.map((call) => call.id));
  if (ids.some((id) => !/^[\w-]{1,64}$/.test(id))) return 'A call id is not 1 to 64 of [A-Za-z0-9_-]';
  return new Set(ids).size < ids.length ? 'Call ids must be unique' : undefined;
}

export function findFault(request: SeenRequest, dialect: Dialect): string | undefined {
  if (!isWellFormed(request.body)) return 'The request body is not valid JSON: lone surrogate in string';
  if (request.messages.length === 0) return 'At least one message is required';
  return pairingFault(request.messages) ?? signatureFault(request, dialect) ?? dialect.fault(request);
}
