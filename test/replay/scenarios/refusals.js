// A refused signal is logged with its error's message, so replay depends on the wording of each of these errors.
import { calling, script, times } from '../stage.js';

const INLINE_BYTES = 128 * 1024;
const nested = (levels) => (levels === 0 ? 1 : [nested(levels - 1)]);

export async function badSignals(stage) {
  const { handle } = stage;
  await stage.deploy();
  await stage.session.ask('Hello.', { id: 'first' });
  const sends = [
    undefined,
    'Hello.',
    {},
    { text: '' },
    { id: 'both', text: 'Hello.', parts: [] },
    { parts: [{ type: 'sound' }] },
    { text: 'Hello.', colour: 'red' },
    { text: 'Hello.', whenBusy: 'wait' },
    { text: 'Hello.', id: 'a\nb' },
    { text: 'Hello.', id: 'x'.repeat(257) },
    { text: 'Hello.', expect: { loop: 'other' } },
    { text: 'Hello.', expect: { context: 'other' } },
    { stored: { nonce: 'other', signature: '', segments: [] } },
    { stored: { nonce: 'other', signature: 'x'.repeat(65), segments: times(101, () => '') } },
    { text: 'x'.repeat(INLINE_BYTES + 1) },
    { id: 'first', text: 'Hello.' },
    { id: 'first', text: 'Goodbye.' },
  ];
  for (const input of sends) await handle.signal('send', input);
  await handle.signal('longloop.report', { session: 7 });
  await handle.signal('longloop.report', { session: 'gone', pending: [{}], usage: {} });
  await handle.signal('unheard-of');
  await stage.forward('send', {});
  await stage.forward('decide', { id: 'a', actor: 'x'.repeat(257), reason: 'x'.repeat(4_001) });
  await stage.forward('settle', { id: 'a' });
  for (const levels of [64, 65]) await stage.forward('settle', { id: 'a', result: nested(levels) });
  await stage.forward('adopt', { fingerprint: 'abc' });
  await stage.forward('resume', { why: 'none' });
  await stage.forward('close', 7);
  await handle.signal('send', { text: 'x'.repeat(INLINE_BYTES) });
  await stage.ask();
}

export async function refusedCommands(stage) {
  const { handle } = stage;
  await stage.deploy();
  await stage.session.send(script(calling('pay', 'wire', 'wait')));
  const [approval, held] = await stage.pending(2);
  await stage.forward('settle', { id: approval.id, result: 'paid' });
  await stage.forward('decide', { id: held.id, approved: true });
  await stage.forward('settle', { id: held.id, result: 'x'.repeat(INLINE_BYTES + 1) });
  for (const approved of [false, false, true]) await stage.forward('decide', { id: approval.id, approved });
  for (const result of ['sent', 'another']) await stage.forward('settle', { id: held.id, result });
  await stage.forward('settle', { id: held.id, rerun: true });
  await handle.signal('send', { text: 'Now.', whenBusy: 'reject' });
  await Promise.all(times(65, (index) => handle.signal('send', { id: `${index}`, text: 'Later.' })));
  await stage.forward('close', {});
  await Promise.all([handle.signal('send', { text: 'Too late.' }), stage.forward('resume', {})]);
  stage.released = true;
  await handle.result();
}

export async function badStarts(stage) {
  const contextOf = (bytes) => 'x'.repeat(bytes - '""'.length);
  const once = { loop: 'agent', once: true, message: 'Hello.' };
  const starts = [
    { loop: 'missing', message: 'Hello.' },
    { ...once, mode: 'missing' },
    { ...once, colour: 'red' },
    { ...once, context: contextOf(16 * 1024) },
    { ...once, context: contextOf(16 * 1024 + 1) },
    { ...once, messages: [{}] },
    { ...once, messages: [stage.build.messageToJson({ role: 'user', text: 'x'.repeat(INLINE_BYTES) })] },
  ];
  const handles = [];
  for (const [index, input] of starts.entries()) handles.push(await stage.start(`${stage.name}-${index}`, input));
  await handles[0].signal('send', { text: 'Anyone?' });
  await stage.deploy({ context: stage.build.z.string().optional() });
  await Promise.allSettled(handles.map((handle) => handle.result()));

  const mend = stage.break('restore');
  await stage.start(stage.name, { loop: 'agent' });
  await stage.forward('adopt', { fingerprint: '0'.repeat(64) });
  await stage.status(({ length }) => length > 0);
  mend();
  await stage.ask();
}
