// A page for react.test.ts. It is bundled with React's development build, in which strict mode runs each effect twice.
/* global document, location */
import { createElement as h, StrictMode, useState } from 'react';
import { createRoot } from 'react-dom/client';
import { useSession } from '../../src/react/index.ts';

function Chat({ id }) {
  const fetch = (url, init) => globalThis.fetch(url, { ...init, headers: { ...init.headers, authorization: 'ann' } });
  const { messages, requests, state, error, send, decide } = useSession({ api: '/api', id, fetch });
  return h(
    'main',
    null,
    messages.map(({ id, parts }) => h('article', { key: id }, parts.map(({ text }) => text).join(''))),
    requests.map(({ id }) => h('button', { key: id, onClick: () => decide({ id, approved: true }) }, 'Approve')),
    h('output', null, error?.code ?? state),
    h('button', { onClick: () => send('Go.') }, 'Send'),
  );
}

function App() {
  const [id, setId] = useState(location.hash.slice(1));
  return [h('button', { key: 1, onClick: () => setId(undefined) }, 'Leave'), id && h(Chat, { key: 2, id })];
}

createRoot(document.body.appendChild(document.createElement('div'))).render(h(StrictMode, null, h(App)));
