export { SessionError, type ConnectOptions } from './api.js';
export { chatInit } from './chat/init.js';
export { connectSession, type SessionSnapshot, type SessionStore } from './session.js';
export type { UiMessage as SessionMessage } from '../http/chat/protocol.js';
export type { PublicRequest as SessionRequest } from '../http/public-view.js';
