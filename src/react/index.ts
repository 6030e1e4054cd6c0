'use client';

import { useEffect, useMemo, useRef, useSyncExternalStore } from 'react';
import type { ConnectOptions } from '../browser/api.js';
import { createStore, type SessionCommands, type SessionSnapshot } from '../browser/session.js';

const LOADING: SessionSnapshot = { messages: [], requests: [], hasEarlier: false };

/** Follows a session while the component is mounted. On a server it renders as not yet loaded, and makes no request. */
export function useSession({ api, id, fetch: given }: ConnectOptions): SessionSnapshot & SessionCommands {
  // A `fetch` that is written inline is new at each render, and must not make us connect again.
  const latest = useRef(given);
  useEffect(() => {
    latest.current = given;
  });
  const { open, subscribe, getSnapshot, ...commands } = useMemo(
    () => createStore({ api, id, fetch: (url, init) => (latest.current ?? fetch)(url, init) }),
    [api, id],
  );
  useEffect(open, [open]);
  return { ...useSyncExternalStore(subscribe, getSnapshot, () => LOADING), ...commands };
}
