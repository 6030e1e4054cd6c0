import { expect } from '@jest/globals';
import type { Page } from 'playwright-core';
import { z } from 'zod';
import { createHandler, toNodeListener } from '../../src/http/index.js';
import { UnknownOutcomeError, waitFor } from '../../src/index.js';
import { listen } from '../http/serve.js';
import { callsThenEchoes, loopOf, pendingOf, toolOf, type World } from '../support/world.js';

export const cardOf = (page: Page, { id }: { id: string }) => page.getByRole('article', { name: id });

/** A loop that calls the tool that a message names, with the JSON that follows the name. `pay` has more options for that tool. */
export function obedient({ pay, ...options }: any = {}) {
  const tools = [
    toolOf('pay', ({ to }) => `paid ${to}`, { approval: true, input: z.object({ to: z.string() }), ...pay }),
    toolOf('hurry', () => 'paid', { approval: true, approvalTimeout: '1h' }),
    toolOf('ask', ({ choices }) => waitFor({ question: 'Which colour?', choices })),
    toolOf('wire', () => Promise.reject(new UnknownOutcomeError('Timed out.')), { onUnknownOutcome: 'hold' }),
  ];
  const script = (request: any) => {
    const { text } = request.messages.findLast(({ message }: any) => message.role === 'user').message;
    const [, name, input] = /^(\w+) (\{.*)/.exec(text) ?? [];
    return name ? callsThenEchoes({ name, arguments: input })(request) : text;
  };
  return loopOf({ tools, script, ...options });
}

export function sceneIn(world: World) {
  return {
    /** Mounts the console as a team would, behind its own `authorize`. */
    async mount(sessions = world.sessions, actor = 'olga') {
      const authorize = (_: Request, { requested }: any) => ({ ...requested, actor });
      const errors: unknown[] = [];
      const onError = (error: unknown) => void errors.push(error);
      world.defer(() => expect(errors).toEqual([]));
      const handler = createHandler({ sessions, authorize, onError, basePath: '/ops', console: true });
      const served = await listen(toNodeListener(handler));
      world.defer(served.close);
      const url = `${served.url}/ops/console`;
      return { ...served, url, urlOf: ({ id }: { id: string }) => `${url}#/session?id=${id}` };
    },

    /** A session with one request. */
    async waiting(text: string) {
      const session = world.session();
      await session.send(text, { id: 'm' });
      await pendingOf(session);
      return session;
    },
  };
}
