import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { SessionClient } from '../../client/session-client.js';
import { createHandler, toNodeListener } from '../../http/index.js';
import { errorText } from '../../messages/text.js';
import { badInput, explain } from '../exit.js';
import { attributionOf } from '../options.js';
import { note } from '../render/terminal.js';

export interface ConsoleOptions {
  readonly consolePort?: number;
  readonly actor?: string;
}

const LOOPBACK = '127.0.0.1';

/**
 * Serves the console on loopback for as long as `use` takes, and gives it the address.
 *
 * The token is the first part of every path. A cookie would not do, since a browser sends it to every port of a host.
 */
export async function withConsole<T>(
  sessions: SessionClient,
  { consolePort = 0, actor: given }: ConsoleOptions,
  use: (url: string) => Promise<T>,
): Promise<T> {
  const token = randomBytes(24).toString('hex');
  const { actor } = attributionOf({ actor: given });
  const handler = createHandler({
    sessions,
    basePath: `/${token}`,
    console: true,
    authorize: (_request, { requested, scope }) => ({ ...requested, scope, actor }),
    onError: (error) => {
      note(`The console failed a request: ${explain(error).message}`, 'red');
    },
  });
  const server = createServer(
    toNodeListener(async (request) => {
      const message = refusalOf(request, token);
      return message ? Response.json({ error: { code: 'forbidden', message } }, { status: 403 }) : handler(request);
    }),
  );
  await once(server.listen(consolePort, LOOPBACK), 'listening').catch((error: unknown) => {
    throw badInput(`Cannot serve the console (${errorText(error)}). Choose another --console-port.`);
  });
  try {
    return await use(`http://${LOOPBACK}:${(server.address() as AddressInfo).port}/${token}/console`);
  } finally {
    server.close().closeAllConnections();
  }
}

/** Any port passes in `Host`, so that the console works through a tunnel. */
function refusalOf({ url, headers }: Request, token: string): string | undefined {
  const host = headers.get('host') ?? '';
  // A web page can point its own name at this machine, but its requests then still carry that name.
  if (!/^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/.test(host)) return `Open the console at ${LOOPBACK} or localhost.`;
  if (![null, `http://${host}`].includes(headers.get('origin')))
    return 'A page of another origin may not use the console.';
  const [, offered = ''] = new URL(url).pathname.split('/');
  if (timingSafeEqual(hash(offered), hash(token))) return undefined;
  return 'The token in the address is wrong. Open the whole address that longloop printed when it last started.';
}

function hash(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
