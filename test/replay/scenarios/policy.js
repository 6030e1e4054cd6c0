// Checks, fallbacks, patience and budgets, and what a model call now tells the session.
import { checks, OUTAGE, priced, waitingLoop, withHelper } from '../parts.js';
import { calling, delegating, script, tokens, until, waiting } from '../stage.js';

export async function messageAndAnswerChecks(stage) {
  const { session } = stage;
  await stage.deploy({ checks: checks(stage) });
  for (const word of ['Refuse', 'Replace', 'Enlarge', 'Throw']) await session.ask(`${word} this message.`);
  await stage.during([calling('pay')], async () => {
    await stage.pending();
    for (const word of ['Replace', 'Refuse']) await session.send(`${word} this one too.`, { whenBusy: 'steer' });
    await stage.decide({ approved: true });
  });
  for (const word of ['Refuse', 'Replace', 'Throw']) await stage.ask(`${word} this answer.`);
  await stage.ask({ ...calling('look'), text: 'Refuse this remark.' }, 'Retry this.', 'Done.');
  await stage.ask('Retry this.', 'Retry this.', 'Retry this.');
  await session.compact();
}

export async function callAndResultChecks(stage) {
  const { session } = stage;
  await stage.deploy(withHelper({ ...waitingLoop(stage), checks: checks(stage) }));
  const [refuse, replace] = [{ refuse: 'Not allowed.' }, { replace: 'Something else.' }];
  await stage.ask(
    calling(
      ['look', { onCall: refuse }],
      ['pay', { onCall: refuse }],
      ['look', { onCall: { nonsense: true } }],
      ['look', { onResult: refuse }],
      ['note', { set: { count: 1 }, onResult: replace }],
      ['await', { wait: { time: 200 }, onResult: replace }],
      ['poll', { wait: { time: 200 }, onResult: refuse }],
    ),
  );
  for (const approved of [true, false]) {
    await stage.during([calling(['look', { onCall: { ask: 'It is private.' } }])], () => stage.decide({ approved }));
  }
  for (const result of ['Sent.', 'Refuse this result.']) {
    await stage.during([calling('wire')], async () => session.settle({ id: (await stage.pending())[0].id, result }));
  }
  await stage.ask(
    calling(delegating(calling(['look', { onCall: refuse }]), 'Fine.'), delegating('Refuse this answer.')),
  );
  await stage.ask(calling(waiting({ event: 'mail', background: 'It is set.' })));
  await session.notify({ event: 'mail', payload: 'Replace this payload.' });
  await stage.entries('late_result');
  await stage.idle();
  stage.break('waitResult');
  await stage.ask(calling(waiting({ time: 200 })));
  stage.break('checkResult');
  await stage.ask(calling(delegating('Fine.')));
}

export async function checksAdopted(stage) {
  await stage.deploy({ recordPolicy: false });
  await stage.during([calling(['pay', { onCall: { refuse: 'Not allowed.' } }])], async () => {
    await stage.pending();
    await stage.deploy({ checks: checks(stage), system: 'Be brief.' });
    await stage.decide({ approved: true });
    await stage.session.adopt({ fingerprint: (await stage.status(({ drift }) => drift)).drift.fingerprint });
  });
}

export async function fallbacks(stage) {
  const { scriptedClient, InferenceError } = stage.build;
  let failure = ['retryable', 'Overloaded.'];
  const client = scriptedClient(() => {
    if (failure) throw new InferenceError(...failure);
    return { text: 'Long.', usage: tokens(5_000) };
  });
  const small = { ...priced('b'), capacity: { contextTokens: 4_000 } };
  await stage.deploy({ client, model: priced(), fallbacks: [{ client: stage.model(), model: small }] });
  await stage.ask(calling('look'));
  failure = ['permanent', 'No credit.', { quotaSpent: true }];
  await stage.ask('Short.');
  await stage.ask({ fail: failure });
  failure = undefined;
  await stage.session.ask('More.');
  failure = ['retryable', 'Come back later.', { retryAfterMs: 60_000 }];
  await stage.session.ask('And more.');
}

export async function patience(stage) {
  const { scriptedClient, InferenceError } = stage.build;
  let isDown = true;
  const client = scriptedClient(() => {
    if (isDown) throw new InferenceError(...OUTAGE.fail, { retryAfterMs: 100 });
    return { text: 'Done.', usage: tokens(10) };
  });
  const limits = { attempts: 1, patience: '20 s' };
  await stage.deploy({ client, limits, modes: { hasty: { limits: { ...limits, patience: '2 s' } } } });
  await stage.during([], () => stage.entries('paused', 2).then(() => (isDown = false)));
  isDown = true;
  await stage.during([], () => stage.status(({ paused }) => paused).then(() => stage.session.interrupt()));
  await stage.session.setMode('hasty');
  await stage.ask();
  isDown = false;
  await stage.session.resume();
  await stage.idle();
}

export async function costLimits(stage) {
  const helper = { model: priced('b') };
  await stage.deploy({ model: priced(), helper, limits: { cost: 0.035, sessionCost: 0.1 } });
  const look = calling('look');
  await stage.ask(look, look, look, look);
  await stage.ask(calling(delegating(look, look, look, look)));
  await stage.ask(look, look, look);
  await stage.ask('Done.');
  await stage.session.compact().catch(() => {});
  await stage.entries('compaction_failed');
}

/** A model with a price and a delegate with none, so that some tokens are unpriced. A summary has a cost too. */
export async function partlyPriced(stage) {
  await stage.deploy({ model: priced(), helper: { model: { provider: 'test', name: 'b' } } });
  await stage.ask(calling(delegating(calling('look'))));
  await stage.during([calling(delegating(calling('pay')))], async () => {
    await stage.client.workflow.getHandle((await stage.pending())[0].delegate).terminate();
  });
  await stage.session.compact();
}

/** A tool's timeout is not pinned, so the model call finds that the session's settings are stale. */
export async function staleSettings(stage) {
  for (const timeout of ['1 min', '2 min']) {
    await stage.deploy({ tools: [stage.tool('sync', () => 'synced', { timeout })] });
    await stage.ask(calling('sync'));
    await stage.ask('Done.');
  }
}

export async function richTurns(stage) {
  const usual = stage.model();
  let isWriting = false;
  const client = {
    async infer(request, options) {
      const { text } = request.messages.at(-1).message;
      if (text === 'Write.') {
        options.onProgress({ type: 'text', blockId: '0', text: 'Once upon' });
        isWriting = true;
        await until(() => options.signal.aborted);
        throw options.signal.reason;
      }
      const citations = [{ url: 'https://example.com', title: 'Example', start: 0, end: 4 }];
      return { ...(await usual.infer(request, options)), citations, contextTokens: 7 };
    },
  };
  await stage.deploy({ client });
  await stage.ask({ text: 'Searching.', stop: 'paused' }, 'Found.');
  await stage.session.send('Write.', { id: 'story' });
  await until(() => isWriting);
  await stage.session.send(script('Next.'), { id: 'next' });
  await stage.session.interrupt({ id: 'story' });
  await stage.replied('next');
}
