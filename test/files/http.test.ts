import { rmSync } from 'node:fs';
import express from 'express';
import { expect, test } from '@jest/globals';
import { createHandler, toNodeListener } from '../../src/http/index.js';
import { waitFor } from '../../src/index.js';
import { listen, postOf, serve } from '../http/serve.js';
import { eventually, toolOf, useWorld } from '../support/world.js';
import { setUp } from './scene.js';
import { objectsIn, pdfOf, pdfPart, pngOf } from './support.js';

const world = useWorld();
const MB = 1024 * 1024;

function formOf(...items: [name: string, value: string | Uint8Array, type?: string][]): RequestInit {
  const body = new FormData();
  for (const [name, value, type] of items) {
    if (typeof value === 'string') body.append(name, value);
    else body.append('file', new Blob([value as Uint8Array<ArrayBuffer>], { type }), name);
  }
  return { method: 'POST', body };
}

test.each([true, false])(
  'every page of history has links, and a photo keeps its name (store: %s)',
  async (hasStore) => {
    const { sessions, session, shown } = await setUp(world, { hasStore });
    const handler = createHandler({ sessions, authorize: () => ({ loop: 'agent' }) });
    const { url, close } = await listen(express().use('/api', toNodeListener(handler)));
    world.defer(close);
    const photo = Buffer.concat([pngOf(), Buffer.alloc(300_000)]);
    const file = {
      type: 'file',
      mediaType: 'image/png',
      filename: 'Café 1.png',
      url: `data:image/png;base64,${photo.toString('base64')}`,
    };
    const chat = (message: object, more = {}) => fetch(`${url}/api/chat`, postOf({ id: session.id, message, ...more }));
    await (await chat({ id: 'm', role: 'user', parts: [file] })).text();
    expect(shown()).toMatch(/"Café 1.png".*\n<image\/png>/);

    const [message] = (await (await fetch(`${url}/api/chat/${session.id}`)).json()) as any[];
    expect(message.parts).toEqual([
      { ...file, url: expect.stringMatching(/^\/api\/sessions\/.*\/attachments\/att_\w+$/) },
    ]);
    expect(photo.equals(Buffer.from(await (await fetch(url + message.parts[0].url)).arrayBuffer()))).toBe(true);
    expect(await (await chat(message, { trigger: 'regenerate-message' })).text()).toContain('Noted.');
    expect((await chat({ ...message, id: 'new' })).status).toBe(400);
    await session.close();
    for (const page of ['events', 'log', 'log/events', 'attachments']) {
      const text = await (await fetch(`${url}/api/sessions/${session.id}/${page}`)).text();
      expect([text.includes(message.parts[0].url), text.length < 20_000, text.includes('"object"')]).toEqual([
        true,
        true,
        false,
      ]);
    }
  },
);

test('what is served cannot run in the page, and only a reader gets it', async () => {
  const { sessions, session, directory } = await setUp(world);
  const kinds = [
    ['photo.png', 'IMAGE/PNG', 'image/png', 'inline'],
    ['scan.pdf', 'application/pdf', 'application/pdf', 'attachment'],
    ['logo.svg', 'image/svg+xml', 'application/octet-stream', 'attachment'],
    ['page.html', 'text/html', 'application/octet-stream', 'attachment'],
    ['app.js', 'text/javascript', 'application/octet-stream', 'attachment'],
    ['../a"\r\nx: 1\u202egnp.exe', 'image/png,text/html\r\nx: 1', 'application/octet-stream', 'attachment'],
  ] as const;
  await session.ask(
    kinds.map(([name, mimeType]) => ({ ...pdfPart(name, Buffer.from('<script></script>')), mimeType })),
  );
  const authorize = ({ headers }: Request, { action }: any) => headers.get('x-may') === action && {};
  const { url, get } = await serve(world, { sessions, authorize });
  const asReader = { 'x-may': 'read' };
  const { attachments } = (await get(`/sessions/${session.id}/attachments`, asReader)).body;
  for (const [index, [, , type, disposition]] of kinds.entries()) {
    const response = await fetch(url + attachments[index].url, { headers: asReader });
    expect(await response.text()).toBe('<script></script>');
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'content-type': type,
      'content-disposition': expect.stringMatching(new RegExp(`^${disposition}; filename=[^/]*$`)),
      'content-security-policy': expect.stringMatching(/^sandbox;/),
      'x-content-type-options': 'nosniff',
      'cache-control': 'private, no-store',
    });
  }
  expect(
    (await fetch(url + attachments[0].url, { method: 'HEAD', headers: asReader })).headers.get('content-length'),
  ).toBe('17');
  expect((await get(attachments[0].url, { 'x-may': 'send' })).status).toBe(403);
  expect((await get(`/sessions/${session.id}/attachments/..%2Fowner`, asReader)).status).toBe(404);
  for (const path of objectsIn(directory)) rmSync(path);
  expect((await get(attachments[0].url, asReader)).status).toBe(410);
});

test("the limit on JSON is in a file's own size, and a form streams larger ones", async () => {
  const { sessions, session, call, directory } = await setUp(world, {
    tools: [toolOf('wait', () => waitFor({ event: 'mail' }))],
  });
  const { url, post } = await serve(world, { sessions, maxBodyBytes: MB });
  const path = `/sessions/${session.id}`;
  const asJson = async (bytes: number) =>
    (await post(`${path}/messages`, { parts: [pdfPart('a.pdf', Buffer.alloc(bytes))] })).status;
  expect([
    await asJson(MB),
    await asJson(1.02 * MB),
    (await post(`${path}/messages`, { text: 'x'.repeat(MB) })).status,
  ]).toEqual([202, 413, 413]);

  const large = pdfOf(1, 3 * MB);
  const sent = await fetch(
    `${url}${path}/messages`,
    formOf(['id', 'm'], ['text', 'Two'], ['März.pdf', large], ['b.png', pngOf(), 'image/png']),
  );
  expect([sent.status, await sent.json()]).toEqual([202, { id: 'm' }]);
  await session.reply('m');
  expect(
    (await fetch(`${url}${path}/notify`, formOf(['event', 'mail'], ['payload', '{"n":1}'], ['c.pdf', pdfOf(1)])))
      .status,
  ).toBe(200);
  expect(await call('wait')).toMatch(/^\{"n":1\}\n.*"c.pdf"/);
  const found = await session.attachments();
  expect(found.slice(1).map(({ name, mimeType }) => `${name} ${mimeType}`)).toEqual([
    'März.pdf application/pdf',
    'b.png image/png',
    'c.pdf application/pdf',
  ]);
  expect(large.equals(await found[1]!.read())).toBe(true);

  const cut = {
    method: 'POST',
    headers: { 'content-type': 'multipart/form-data; boundary=b' },
    body: '--b\r\nContent-Disposition: form-data; name="f"; filename="a"\r\n\r\nhalf',
  };
  const noBoundary = { ...cut, headers: { 'content-type': 'multipart/form-data; x=y' } };
  for (const bad of [
    formOf(['a.pdf', pdfOf(1)], ['text', 'Late']),
    formOf(['actor', 'root']),
    formOf(),
    cut,
    noBoundary,
  ])
    expect((await fetch(`${url}${path}/messages`, bad)).status).toBe(400);
  expect((await fetch(`${url}${path}/close`, formOf())).status).toBe(415);
  await eventually(() => objectsIn(directory).length === 4);
});
