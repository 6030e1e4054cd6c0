import { createReadStream, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { describe, expect, test } from '@jest/globals';
import { directoryStore } from '../../src/files/index.js';
import { defineCheck, toolContent, waitFor } from '../../src/index.js';
import { sweepIfDue } from '../../src/operations/deletion/file-sweep.js';
import { collect, entriesOf, eventually, gate, toolOf, useWorld } from '../support/world.js';
import { setUp } from './scene.js';
import { csvPart, filesIn, newDirectory, objectsIn, pdfOf, pdfPart, pngOf, textPart } from './support.js';

const world = useWorld();
const MB = 1024 * 1024;
const image = { type: 'inlineImage', mimeType: 'image/png', data: pngOf().toString('base64') } as const;
const scan = toolOf('scan', () => toolContent([textPart('Scanned.'), pdfPart('scan.pdf')]));
const namesOf = async (session: any) => (await session.attachments()).map(({ name }: any) => name);
const textOf = async (attachment: any) => Buffer.from(await attachment.read()).toString();

const mask = (on: 'message' | 'result') =>
  defineCheck({
    name: `mask_${on}`,
    on,
    run: ({ text }) =>
      text.includes('poison')
        ? { refuse: 'No.' }
        : /\d{16}/.test(text)
          ? { replace: text.replace(/\d{16}/g, '[card]') }
          : undefined,
  });

describe.each([
  ['in a store', true],
  ['in segments', false],
])('attachments %s', (_, hasStore) => {
  test('reach the model, tools and the client with their ids and names, and survive a fork and an export', async () => {
    const { session, sessions, call, shown, directory } = await setUp(world, { hasStore, tools: [scan] });
    const bytes = pdfOf(1, 300_000);
    const sent = [textPart('Here.'), pdfPart('Rechnung März.pdf', bytes), image];
    await session.ask(sent, { id: 'm' });
    await session.send(sent, { id: 'm' });
    await expect(session.send([pdfPart('other.pdf')], { id: 'm' })).rejects.toMatchObject({ code: 'conflict' });
    await call('scan');

    const found = await session.attachments();
    expect(found).toEqual([
      {
        id: expect.any(String),
        name: 'Rechnung März.pdf',
        mimeType: 'application/pdf',
        size: bytes.length,
        read: expect.any(Function),
      },
      expect.objectContaining({ name: 'image.png', mimeType: 'image/png', size: pngOf().length }),
      expect.objectContaining({ name: 'scan.pdf' }),
    ]);
    expect(bytes.equals(await found[0]!.read())).toBe(true);
    for (const { id, name } of found) expect(shown()).toContain(`[Attachment ${id}: "${name}"`);
    expect(shown().match(/<.*>/g)).toEqual(['<application/pdf>', '<image/png>', '<application/pdf>']);
    expect(JSON.parse(await call('read'))).toMatchObject(
      found.map(({ id, name, size }) => ({ id, name, size, text: expect.any(String) })),
    );
    expect((await session.transcript())[0]).toEqual({ role: 'user', parts: sent });
    expect(objectsIn(directory).length > 0).toBe(hasStore);
    expect((await world.workflows('loopSegment')).length > 0 && hasStore).toBe(false);

    const fork = await session.fork(`${session.id}-fork`);
    const imported = sessions.session<any>(`${session.id}-import`, { loop: 'agent' });
    await imported.import((await collect(session.export())).join(''));
    await session.delete({ timeoutMs: 0 });
    expect(objectsIn(directory)).toHaveLength(hasStore ? 6 : 0);
    expect((await fork.attachments()).map(({ id }) => id)).toEqual(found.map(({ id }) => id));
    for (const copy of [fork, imported]) {
      expect(JSON.parse(await call('read', {}, copy)).map(({ name }: any) => name)).toEqual(
        found.map(({ name }) => name),
      );
      expect(bytes.equals(await (await copy.attachments())[0]!.read())).toBe(true);
    }
  });

  test('come with an event, to the model and to an onWake, under one id', async () => {
    const onWake = async (_: any, __: any, { attachments }: any) => `filed ${(await attachments()).at(-1).id}`;
    const tools = [
      toolOf('wait', () => waitFor({ event: 'mail' })),
      toolOf('file', () => waitFor({ event: 'mail' }), { onWake }),
    ];
    const { session, call, shown } = await setUp(world, { hasStore, tools });
    await session.start();
    const mail = (name: string) => ({
      event: 'mail',
      id: name,
      payload: 1,
      parts: [textPart('From Bo'), pdfPart(name, pdfOf(1, 200_000))],
    });
    await session.notify(mail('early.pdf'));
    await session.notify(mail('early.pdf'));
    expect(await session.attachments()).toEqual([]);
    expect(await call('wait')).toMatch(/^1\nFrom Bo\n\[Attachment att_\w+: "early.pdf"/);

    const reply = call('file');
    await eventually(async () => (await session.status()).waits.length > 0);
    await session.notify(mail('late.pdf'));
    const text = await reply;
    const [early, late, ...others] = await session.attachments();
    expect([early!.name, late!.name, others]).toEqual(['early.pdf', 'late.pdf', []]);
    expect(text).toContain(`filed ${late!.id}\nFrom Bo\n[Attachment ${late!.id}: "late.pdf"`);
    expect(shown().match(/<.*>/g)).toHaveLength(2);
    expect(await textOf(late)).toMatch(/^%PDF/);
  });

  test('show only as checks have left them, wherever they are read', async () => {
    const tools = [toolOf('wait', () => waitFor({ event: 'mail' }))];
    const { session, call, requests } = await setUp(world, {
      hasStore,
      tools,
      checks: [mask('message'), mask('result')],
    });
    const card = '4000123412341234';
    expect((await session.ask([textPart('Take'), csvPart('bad.csv', 'poison')])).outcome).toBe('refused');
    await session.ask([textPart('Take'), csvPart('cards.csv', `ann,${card}`)]);
    await session.notify({ event: 'mail', parts: [csvPart('mail.csv', `bo,${card}`)] });
    await call('wait');

    const found = await session.attachments();
    expect(await Promise.all(found.map(textOf))).toEqual(['ann,[card]', 'bo,[card]']);
    expect(found.map(({ size }) => size)).toEqual([10, 9]);
    expect(JSON.parse(await call('read')).map(({ text }: any) => text)).toEqual(['ann,[card]', 'bo,[card]']);
    expect(await call('recall', { id: found[0]!.id })).toBe('ann,[card]');
    const refused = `att_${(await entriesOf(session, 'message'))[0].offset}_1`;
    await expect(session.attachment(refused)).rejects.toMatchObject({ code: 'not_found' });
    expect(await call('recall', { id: refused })).toContain('There is no attachment');
    expect(await call('recall', { query: 'bad.csv' })).not.toContain('[Attachment');
    const sent = JSON.stringify(requests).replace(/"data":"([^"]*)"/g, (_, data) =>
      Buffer.from(data, 'base64').toString(),
    );
    expect(sent).not.toMatch(/poison|40001234/);
  });

  test('are erased one by one, or lose a text, and the others keep their ids', async () => {
    const { session, call, shown, directory } = await setUp(world, { hasStore });
    await session.ask([
      csvPart('passport.csv', 'no. X1234567'),
      csvPart('notes.csv', 'call hunter2hunter2 today'),
      pdfPart('keep.pdf'),
    ]);
    const [passport, notes, keep] = await session.attachments();
    await call('recall', { id: passport!.id }).then(() => undefined);
    await expect(session.erase({ attachment: 'att_999_0' })).rejects.toMatchObject({ code: 'not_found' });
    await session.erase({ attachment: passport!.id });
    expect((await session.attachments()).map(({ id }) => id)).toEqual([notes!.id, keep!.id]);
    expect(JSON.stringify([await entriesOf(session, 'message'), await entriesOf(session, 'result')])).not.toMatch(
      /passport|X1234567/,
    );

    expect(await session.erase({ text: 'hunter2hunter2' })).toMatchObject({
      count: 1,
      notErased: [{ kind: 'file', name: 'keep.pdf' }],
    });
    expect(await textOf(await session.attachment(notes!.id))).toBe('call [erased] today');
    expect(await textOf(await session.attachment(keep!.id))).toMatch(/^%PDF/);
    expect(objectsIn(directory)).toHaveLength(hasStore ? 2 : 0);
    expect(filesIn(directory).filter((path) => /X1234567|hunter2/.test(readFileSync(path, 'latin1')))).toEqual([]);
    await session.ask('Hello');
    expect(shown()).toContain('it is no longer there');
  });
});

describe('sizes', () => {
  const zeros = (bytes: number) =>
    Readable.from(
      (function* () {
        for (; bytes > 0; bytes -= MB) yield Buffer.alloc(Math.min(bytes, MB));
      })(),
    );
  const file = (bytes: any) => [{ type: 'file', name: 'big.zip', bytes } as const];

  test('with a store a stream may have 100 MB, and one byte more is refused and leaves nothing', async () => {
    const { session, directory, shown } = await setUp(world);
    await expect(session.send(file(zeros(100 * MB + 1)))).rejects.toThrow(
      '"big.zip" is too large: the limit for a file is 100 MB',
    );
    expect(objectsIn(directory)).toEqual([]);
    await session.ask([textPart('Here'), ...file(zeros(100 * MB))]);
    expect(await session.attachments()).toMatchObject([{ size: 100 * MB, mimeType: 'application/zip' }]);
    expect(shown()).toContain('"big.zip", application/zip, 100.0 MB. It is left out here, because it is too large');
  });

  test('with none the limit is 24 MB, and bad parts are refused before a session starts', async () => {
    const { session } = await setUp(world, { hasStore: false });
    await expect(session.send(file(zeros(24 * MB + 1)))).rejects.toThrow(/is 24 MB. With a file store it is 100 MB/);
    const forged = { type: 'attachment', id: 'att_1_0', name: '', mimeType: '', size: 1, again: true } as const;
    for (const part of [{ ...image, data: `data:image/png;base64,${image.data}` }, forged, file('text')[0]!])
      await expect(session.send([part])).rejects.toMatchObject({ code: 'invalid_input' });
    await expect(session.start({ messages: [{ role: 'user', parts: [forged] }] })).rejects.toMatchObject({
      code: 'invalid_input',
    });
    await expect(session.status()).rejects.toMatchObject({ code: 'not_found' });
  });
});

describe('an upload', () => {
  const file = (bytes: any) => [{ type: 'file', name: 'a.txt', bytes } as const];
  /** A client whose objects wait at the store's door until the test lets them in. */
  const heldUp = ({ files, clientWith, session }: any) => {
    const [arrived, door] = [gate(), gate()];
    const put = async (key: string, bytes: any) => {
      if (!key.endsWith('owner')) await (arrived.open(), door.opened);
      return files.put(key, bytes);
    };
    return { slow: clientWith({ ...files, put }).session(session.id), arrived: arrived.opened, letIn: door.open };
  };

  test.each([true, false])('rejects if its stream fails early or was read before (store: %s)', async (hasStore) => {
    const { session } = await setUp(world, { hasStore });
    const missing = createReadStream(`${newDirectory()}/missing`);
    await expect(session.send(file(missing))).rejects.toMatchObject({ code: 'ENOENT' });
    const parts = file(Readable.from([Buffer.from('text')]));
    await session.ask(parts);
    await expect(session.send(parts)).rejects.toThrow('The stream of "a.txt" has been read already');
    expect(await session.attachments()).toMatchObject([{ size: 4 }]);
  });

  test('ends with its signal, though the store hangs', async () => {
    const scene = await setUp(world);
    await scene.session.start();
    const [{ slow, arrived }, stop] = [heldUp(scene), new AbortController()];
    void arrived.then(() => stop.abort(new Error('Enough')));
    await expect(slow.send(file(Buffer.from('text')), { signal: stop.signal })).rejects.toThrow('Enough');
  });

  test('that an erasure overtakes is stored once, or if it is a stream, is refused and leaves nothing', async () => {
    const scene = await setUp(world);
    const { session, directory } = scene;
    await session.ask('My password is hunter2hunter2');
    const [one, two, three] = [heldUp(scene), heldUp(scene), heldUp(scene)];
    const sendings = [
      () => one.slow.ask(file(Buffer.from('message'))),
      () => two.slow.notify({ event: 'mail', parts: file(Buffer.from('event')) }),
      () => three.slow.send(file(Readable.from([Buffer.from('stream')]))).catch(({ code }: any) => code),
    ].map((send) => send());
    await Promise.all([one.arrived, two.arrived, three.arrived]);
    await session.erase({ text: 'hunter2hunter2' });
    for (const { letIn } of [one, two, three]) letIn();
    expect(await Promise.all(sendings)).toMatchObject([{ outcome: 'answered' }, {}, 'conflict']);
    expect(await Promise.all((await session.attachments()).map(textOf))).toEqual(['message']);
    expect([(await entriesOf(session, 'notified')).length, objectsIn(directory).length]).toEqual([1, 2]);
  });
});

test('the files of a tool that ends after its session was deleted do not stay in the store', async () => {
  const [started, deleted, written] = [gate(), gate(), gate()];
  const tool = toolOf('scan', async () => (started.open(), await deleted.opened, toolContent([pdfPart('scan.pdf')])));
  const { session, files, directory } = await setUp(world, { tools: [tool] });
  const put = files!.put.bind(files);
  files!.put = (key, bytes) => put(key, bytes).then(() => (key.endsWith('owner') ? undefined : written.open()));
  await session.send('scan {}');
  await started.opened;
  await session.delete({ timeoutMs: 0 });
  deleted.open();
  await written.opened;
  await eventually(() => !readdirSync(directory, { recursive: true }).some((path) => path.includes('owner')));
  expect(objectsIn(directory)).toEqual([]);
});

describe('faults of the store', () => {
  test('while it is down, a result is kept, a read waits and a model call pauses, and nothing is lost', async () => {
    let [runs, readBack] = [0, ''];
    const tools = [
      toolOf('scan', () => ((runs += 1), (scene.outage.isOn = true), toolContent([pdfPart('scan.pdf')]))),
      toolOf('peek', async (_, { attachments }) => {
        scene.outage.isOn = true;
        readBack = await textOf((await attachments())[0]);
      }),
    ];
    const scene: any = await setUp(world, { tools, limits: { attempts: 1 } });
    const { session, call, outage, directory, shown } = scene;
    for (const tool of ['scan', 'peek']) {
      outage.refused = 0;
      const reply = call(tool);
      await eventually(() => outage.refused > 1);
      outage.isOn = false;
      await reply;
    }
    expect([runs, objectsIn(directory).length, readBack.slice(0, 4)]).toEqual([1, 1, '%PDF']);

    outage.isOn = true;
    const reply = session.ask('Again');
    expect(await eventually(async () => (await entriesOf(session, 'paused'))[0])).toMatchObject({
      error: { code: 'store_unavailable' },
    });
    outage.isOn = false;
    expect((await reply).outcome).toBe('answered');
    expect(shown()).toContain('<application/pdf>');
  });

  test('a result that the store will not take in time goes to segments', async () => {
    const tool = toolOf('scan', () => ((scene.outage.isOn = true), toolContent([pdfPart('scan.pdf')])), {
      timeout: '8 s',
    });
    const scene: any = await setUp(world, { tools: [tool] });
    expect(await scene.call('scan')).toContain('"scan.pdf"');
    expect(await textOf((await scene.session.attachments())[0])).toMatch(/^%PDF/);
    expect(objectsIn(scene.directory)).toEqual([]);
  });

  test('a missing or altered object is named, and the session goes on', async () => {
    const { session, directory, shown } = await setUp(world);
    await session.ask([pdfPart('a.pdf'), pdfPart('b.pdf')]);
    const [gone, altered] = objectsIn(directory) as [string, string];
    rmSync(gone);
    writeFileSync(altered, readFileSync(altered).fill(7, 100, 104));
    expect((await session.ask('And now?')).outcome).toBe('answered');
    expect(shown().match(/because it is lost/g)).toHaveLength(2);
    const named = (await entriesOf(session, 'log_lost')).map(({ segment }) => `${directory}/${segment}`);
    expect(named.sort()).toEqual([gone, altered].sort());
    await expect((await session.attachments())[0]!.read()).rejects.toMatchObject({ code: 'log_lost' });
    expect(JSON.stringify(await session.transcript())).toContain('It is lost');
    expect(await namesOf(await session.fork(`${session.id}-fork`))).toEqual(['a.pdf', 'b.pdf']);
  });

  test('a client or a worker with no store, or another, is told so and changes nothing', async () => {
    const { session, clientWith, loop, files, directory } = await setUp(world, { limits: { attempts: 1 } });
    await session.ask([pdfPart('a.pdf')]);
    const other = directoryStore(newDirectory());
    for (const store of [undefined, other]) {
      const stranger = clientWith(store).session(session.id);
      const [attachment] = await stranger.attachments();
      const calls = [
        () => attachment!.read(),
        () => stranger.transcript(),
        () => stranger.fork(`${session.id}-fork`),
        () => stranger.erase({ attachment: attachment!.id }),
        () => stranger.erase({ text: 'not in there' }),
        () => stranger.delete(),
        ...(store ? [() => stranger.send([pdfPart('b.pdf')])] : []),
      ];
      for (const call of calls) await expect(call()).rejects.toMatchObject({ code: 'no_store' });
      await world.deploy(loop, { files: store });
      expect(await session.ask('Hello')).toMatchObject({ outcome: 'failed', error: { code: 'no_store' } });
    }
    await world.deploy(loop, { files });
    expect((await session.ask('Hello')).outcome).toBe('answered');
    expect([objectsIn(directory).length, await entriesOf(session, 'log_lost')]).toEqual([1, []]);
  });
});

test('a sweep takes unnamed objects and the files of sessions that are gone, once they are old enough', async () => {
  const { session, sessions, directory, files } = await setUp(world);
  const [gone, foreign] = ['gone', 'foreign'].map((name) =>
    sessions.session(`${session.id}-${name}`, { loop: 'agent' }),
  );
  const sent = [pdfPart('a.pdf')];
  for (const one of [session, session, gone!, foreign!]) await one.ask(sent, { id: 'm' });
  // The notes say whose each folder is. One is made to look like that of another server with the same store.
  const note = filesIn(directory).find(
    (path) => path.endsWith('owner') && readFileSync(path, 'utf8').includes('-foreign'),
  )!;
  writeFileSync(note, JSON.stringify({ ...JSON.parse(readFileSync(note, 'utf8')), namespaceId: 'another' }));
  for (const { id } of [gone!, foreign!]) {
    await world.client.workflowService.deleteWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: id },
    });
    await eventually(() =>
      world
        .handle({ id })
        .describe()
        .then(
          () => false,
          () => true,
        ),
    );
  }

  const endpoint = {
    client: world.client,
    files,
    taskQueue: world.taskQueue,
    timeoutMs: 30_000,
    searchAttributes: false,
  };
  const byWorkers = await Promise.all([sweepIfDue(endpoint), sweepIfDue(endpoint)]);
  expect(byWorkers.filter(Boolean)).toEqual([{ sessions: 0, objects: 0, skipped: 0 }]);
  expect(objectsIn(directory)).toHaveLength(4);
  await eventually(async () => (await sessions.sweep({ graceMs: 0 })) && objectsIn(directory).length === 2);
  expect(await sessions.sweep({ graceMs: 0 })).toEqual({ sessions: 0, objects: 0, skipped: 0 });
  expect(await textOf((await session.attachments())[0])).toMatch(/^%PDF/);
});
