import type { Transport } from '@modelcontextprotocol/client';
import type { Endpoint, HttpEndpoint, StdioEndpoint } from './options.js';
import { loadSdk } from './sdk.js';

/** Twice the largest message that a session takes, so that a result over that limit is refused by the session. */
const LONGEST_LINE_BYTES = 64 * 1024 * 1024;

/** The JSON-RPC error code that stands in for an answer whose stream ended first. It is outside the reserved range. */
export const STREAM_ENDED = -7_031_001;

async function stdioTransport({ command, args, env, cwd, stderr }: StdioEndpoint): Promise<Transport> {
  const { StdioClientTransport, DEFAULT_INHERITED_ENV_VARS } = await loadSdk();
  // The client adds these variables unless they are overridden, and Node leaves out those that are undefined.
  const unset = Object.fromEntries(DEFAULT_INHERITED_ENV_VARS.map((name) => [name, undefined]));
  const only = { ...unset, ...env } as Record<string, string>;
  return new StdioClientTransport({ command, args, env: only, cwd, stderr, maxBufferSize: LONGEST_LINE_BYTES });
}

async function httpTransport({ url, headers }: HttpEndpoint): Promise<Transport> {
  const { StreamableHTTPClientTransport, isJSONRPCRequest } = await loadSdk();
  const transport = new StreamableHTTPClientTransport(url, { requestInit: { headers } });
  // The client leaves a request whose stream has ended to wait for its timeout. It ignores a second answer.
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    if (!isJSONRPCRequest(message)) return send(message, options);
    const error = { code: STREAM_ENDED, message: 'The stream ended' };
    const onRequestStreamEnd = (): void => transport.onmessage?.({ jsonrpc: '2.0', id: message.id, error });
    return send(message, { ...options, onRequestStreamEnd });
  };
  return transport;
}

export function transportTo(endpoint: Endpoint): Promise<Transport> {
  return 'url' in endpoint ? httpTransport(endpoint) : stdioTransport(endpoint);
}
