import { z } from 'zod';
import type { Session, Settlement } from '../client/session.js';
import { partJson } from '../messages/codecs.js';
import { digestJson } from '../messages/digest.js';
import type { Content, Json } from '../messages/values.js';
import { JSON_DEPTH } from '../session/frozen/thresholds.js';
import { identifier, isShallow, jsonValue, labelList } from '../session/protocol/inputs.js';
import { HttpError } from './errors.js';
import type { Action } from './options.js';
import { publicStatus } from './public-view.js';
import { bounded, type Route } from './visit.js';
import type { Part } from '../files/attachments.js';
import { parseInput } from '../session/errors.js';

// The bodies are strict, so one that names an actor, a loop or a context is refused. Those come from `authorize` alone.

const id = identifier;
const reason = z.string().optional();
const edit = jsonValue.pipe(
  z.union([z.string(), z.record(z.string(), z.json())], 'must be an object, or its JSON text'),
);

/** A part as the events show it and `send` takes it, or as the stored format spells it. */
const part: z.ZodType<Content> = z.union([
  z.discriminatedUnion('type', [
    z.strictObject({ type: z.literal('text'), text: z.string() }),
    z.strictObject({ type: z.literal('imageUrl'), url: z.string() }),
    z.strictObject({ type: z.literal('inlineImage'), mimeType: z.string(), data: z.base64() }),
    z.strictObject({ type: z.literal('inlineFile'), mimeType: z.string(), fileName: z.string(), data: z.base64() }),
  ]),
  partJson,
]);

const parts = bounded(z.array(part).min(1)).optional();
const messageForm = z.strictObject({
  id: id.optional(),
  text: z.string().min(1).optional(),
  parts,
  whenBusy: z.enum(['queue', 'steer', 'reject']).optional(),
});
const messageBody = messageForm.refine(
  ({ text, parts }) => (text === undefined) !== (parts === undefined),
  'give either text or parts',
);

const eventBody = z.strictObject({ event: id, payload: jsonValue.optional(), id: id.optional(), parts });
/** A form's fields are text, so its payload is JSON text. */
const eventForm = eventBody.extend({
  payload: z
    .string()
    .transform((text, context): unknown => {
      try {
        return JSON.parse(text);
      } catch {
        context.addIssue('must be JSON');
        return z.NEVER;
      }
    })
    .pipe(jsonValue)
    .optional(),
});

async function* withText(text: string | undefined, files: AsyncIterable<Part>): AsyncGenerator<Part> {
  if (text !== undefined) yield { type: 'text', text };
  yield* files;
}

/** This is parsed before `authorize` is asked, so it must be cheap. The session checks the context that is granted. */
const startBody = z.strictObject({
  loop: id.optional(),
  context: z.custom<Json>((value) => isShallow(value), `must nest at most ${JSON_DEPTH} levels`).optional(),
  labels: bounded(labelList).optional(),
});

/** A route that hands its body, with the grant's actor, to the session's method of the same name. */
function verb<Shape extends z.ZodRawShape>(
  action: Action,
  shape: Shape,
  run: (session: Session, input: z.infer<z.ZodObject<Shape>> & { actor?: string }) => Promise<unknown>,
): Route {
  const schema = z.strictObject(shape);
  return {
    method: 'POST',
    path: `/sessions/:id/${action}`,
    async serve(visit) {
      const { session, grant } = await visit.admit(action);
      return run(session, { ...(await visit.body(schema)), actor: grant.actor });
    },
  };
}

export const COMMAND_ROUTES: readonly Route[] = [
  {
    method: 'POST',
    path: '/sessions/:id/messages',
    async serve(visit) {
      const { session, grant } = await visit.admit('send');
      const form = await visit.form();
      const { text, parts, ...options } = form
        ? parseInput('form', messageForm, form.fields)
        : await visit.body(messageBody);
      const content = form?.files ? withText(text, form.files) : (text ?? parts ?? []);
      // The caller most likely has an event stream open, and perhaps on another server.
      const sent = await session.send(content, { ...options, actor: grant.actor, watch: true });
      return Response.json(sent, { status: 202 });
    },
  },
  verb('decide', { id, approved: z.boolean(), reason, arguments: edit.optional() }, (session, decision) =>
    session.decide(decision),
  ),
  verb('answer', { id, answer: z.string() }, (session, answer) => session.answer(answer)),
  verb(
    'settle',
    { id, result: jsonValue.optional(), failed: z.boolean().optional(), rerun: z.literal(true).optional(), reason },
    (session, settlement) => session.settle(settlement as Settlement & { id: string }),
  ),
  {
    method: 'POST',
    path: '/sessions/:id/notify',
    async serve(visit) {
      const { session } = await visit.admit('notify');
      const form = await visit.form();
      if (!form) return session.notify(await visit.body(eventBody));
      return session.notify({ ...parseInput('form', eventForm, form.fields), parts: form.files });
    },
  },
  verb('cancelWait', { id, reason }, (session, wait) => session.cancelWait(wait)),
  verb('interrupt', { id: id.optional(), reason }, (session, options) => session.interrupt(options)),
  verb('resume', { reason }, (session, attribution) => session.resume(attribution).then(publicStatus)),
  verb('adopt', { fingerprint: z.string(), reason }, (session, adoption) => session.adopt(adoption).then(publicStatus)),
  verb('close', { reason }, (session, attribution) => session.close(attribution)),
  {
    method: 'POST',
    path: '/sessions/:id/start',
    async serve(visit) {
      const requested = await visit.body(startBody);
      const { session, grant } = await visit.admit('start', visit.param('id'), requested);
      for (const key of ['loop', 'context', 'labels'] as const) {
        if (requested[key] === undefined || digestJson(requested[key]) === digestJson(grant[key] ?? null)) continue;
        throw new HttpError(403, 'forbidden', `You are not allowed to choose the ${key} of a session.`);
      }
      await session.start();
      return { id: session.id };
    },
  },
  {
    method: 'POST',
    path: '/sessions/:id/fork',
    async serve(visit) {
      const { session } = await visit.admit('fork');
      const { id: copy, at } = await visit.body(z.strictObject({ id, at: z.int().nonnegative().optional() }));
      // The new id must be the caller's too, or the copy could be planted where another user will look.
      await visit.admit('fork', copy);
      return { id: (await session.fork(copy, { at })).id };
    },
  },
];
