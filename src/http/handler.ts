import { Hono } from 'hono';
import { AG_UI_ROUTE } from './ag-ui/route.js';
import { ATTACHMENT_ROUTES } from './attachments.js';
import { CHAT_ROUTES } from './chat/routes.js';
import { COMMAND_ROUTES } from './command-routes.js';
import { CONSOLE_ROUTES } from './console-routes.js';
import { describeError, HttpError } from './errors.js';
import { MEMORY_CONTROLS_ROUTE, MEMORY_ROUTES } from './memory-routes.js';
import { OPERATOR_ROUTES } from './operator-routes.js';
import { settingsOf, type HandlerOptions } from './options.js';
import { READ_ROUTES } from './read-routes.js';
import { Visit, type Route } from './visit.js';
import { WORKSPACE_ROUTES } from './workspace-routes.js';

export type Handler = (request: Request) => Promise<Response>;

const RETRY_AFTER_SECONDS = '5';

/** @internal */
export const API_ROUTES: readonly Route[] = [
  ...READ_ROUTES,
  ...ATTACHMENT_ROUTES,
  ...COMMAND_ROUTES,
  ...MEMORY_ROUTES,
  ...OPERATOR_ROUTES,
  ...WORKSPACE_ROUTES,
  ...CHAT_ROUTES,
  AG_UI_ROUTE,
];

/** Makes one Fetch handler that serves sessions over HTTP. It lets through only what `authorize` allows. */
export function createHandler(options: HandlerOptions): Handler {
  const settings = settingsOf(options);
  const failure = (thrown: unknown): Response => {
    const { status, error } = describeError(thrown, settings.onError);
    return Response.json({ error }, { status, headers: status === 429 ? { 'retry-after': RETRY_AFTER_SECONDS } : {} });
  };

  const app = new Hono().basePath(settings.basePath);
  for (const { method, path, serve } of [
    ...API_ROUTES,
    ...(settings.console ? [...CONSOLE_ROUTES, MEMORY_CONTROLS_ROUTE] : []),
  ]) {
    app.on(method, path, async (context) => {
      try {
        const result = await serve(new Visit(settings, context));
        return result instanceof Response ? result : Response.json(result ?? {});
      } catch (error) {
        return failure(error);
      }
    });
  }
  app.notFound(({ req }) => {
    // The path is not quoted, since `basePath` may be a secret, as it is under `longloop console`.
    const advice = "Check that its path begins with the handler's basePath, and that no id in it is blank.";
    return failure(new HttpError(404, 'no_route', `There is no route for this ${req.method} request. ${advice}`));
  });

  return async (request) => {
    const response = await app.fetch(request);
    // `no-transform` keeps proxies and compression middleware from buffering a stream.
    if (!response.headers.has('cache-control')) response.headers.set('cache-control', 'no-store, no-transform');
    response.headers.set('x-content-type-options', 'nosniff');
    return response;
  };
}
