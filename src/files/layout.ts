import { randomBytes } from 'node:crypto';
import { newNonce, shortDigest } from '../session/frozen/ids.js';

// Where sessions' objects are in a store: sessions/<family>/<incarnation>/<name>. Stored objects depend on all of this.

export const SESSIONS_FOLDER = 'sessions/';
/** The name, in an incarnation's folder, of its `OwnerNote`. */
export const OWNER_NOTE = 'owner';

/** Says whose objects a folder holds. It has only what Temporal also keeps outside any codec. */
export interface OwnerNote {
  readonly v: 1;
  readonly session: string;
  readonly nonce: string;
  /** The server's own id for the namespace, which tells apart servers that share a store. */
  readonly namespaceId?: string;
  /** When the folder was made, in milliseconds since the epoch. */
  readonly time: number;
}

function familyOfNonce(nonce: string): string {
  return `${SESSIONS_FOLDER}${shortDigest(nonce.slice(0, 12)).slice(0, 16)}/`;
}

/** The folder of every incarnation of a root session, and of all delegates below them. */
export function familyFolder(root: string): string {
  return familyOfNonce(newNonce(root, ''));
}

export function incarnationFolder(nonce: string): string {
  return `${familyOfNonce(nonce)}${shortDigest(nonce).slice(0, 16)}/`;
}

/** A name is the time in seconds and random digits, so it tells a sweep the object's age and nobody its content. */
export function newObjectName(): string {
  return `${Math.floor(Date.now() / 1_000).toString(36)}-${randomBytes(12).toString('hex')}`;
}

/** When an object was first written, in milliseconds since the epoch. */
export function timeOfName(name: string): number {
  return parseInt(name, 36) * 1_000;
}
